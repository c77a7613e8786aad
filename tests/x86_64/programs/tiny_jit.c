/* Makes code as a JIT does, names it, and calls it in the ways that JITs do. It prints its pid.
 *
 *     tiny_jit calls|reuse map|buffered|dump|both|none */
#include "tests/guests/check.h"

#include <sys/uio.h>

typedef void function(void);

static unsigned char *code;
static FILE *map;
static int dump;

/* The layouts are spelled out here, so that they check those that simprof reads by. */
static void open_dump(const char *path) {
    uint32_t header[10] = {0x4a695444, 1, sizeof header, 62, 0, getpid()};
    CHECK((dump = open(path, O_RDWR | O_CREAT | O_TRUNC, 0600)) > 0);
    CHECK(write(dump, header, sizeof header) == sizeof header);
}

static void dump_function(const unsigned char *start, size_t size, const char *name) {
    static uint64_t number;
    uint32_t unknown[6] = {77, sizeof unknown};
    uint64_t total = 56 + strlen(name) + 1 + size;
    uint64_t load[7] = {total << 32, 0, 0, (uint64_t)start, (uint64_t)start, size, number++};
    struct iovec pieces[] = {{load, sizeof load}, {(void *)name, strlen(name) + 1}};
    CHECK(write(dump, unknown, sizeof unknown) > 0 && writev(dump, pieces, 2) > 0 &&
          write(dump, start, size) > 0);
}

static function *emit(size_t offset, const void *bytes, size_t size, const char *name) {
    memcpy(code + offset, bytes, size);
    if (dump)
        dump_function(code + offset, size, name);
    if (map)
        fprintf(map, "%lX %zx %s\n", (long)(code + offset), size, name);
    return (function *)(code + offset);
}

/* Three ways to call by a jump: as a tail call, after moving the return address, and with a return
 * address that no call has pushed. The first two share their last jump, as V8's builtins do. */
__asm__(".text\n"
        ".type jumps, @function\n"
        "jumps: nop\n"
        "0: jmp *%rdi\n"
        ".size jumps, . - jumps\n"
        ".type moves_and_jumps, @function\n"
        "moves_and_jumps: pop %rax; push $0; push $0; push %rax; jmp 0b\n"
        ".size moves_and_jumps, . - moves_and_jumps\n"
        ".type pushes_and_jumps, @function\n"
        "pushes_and_jumps: push %rbp; mov %rsp, %rbp; lea 1f(%rip), %rax; push %rax; jmp *%rdi\n"
        ".fill 8, 1, 0xcc\n"
        "1: leave; ret\n"
        ".size pushes_and_jumps, . - pushes_and_jumps\n");
void jumps(function *target, long arguments), moves_and_jumps(function *target, long arguments);
void pushes_and_jumps(function *target, long arguments);

__attribute__((noipa)) static void run_calls(void) {
    /* test esi, esi; jz 1f; ret 16; 1: ret */
    function *leaf = emit(0, "\x85\xf6\x74\x03\xc2\x10\x00\xc3", 8, "jit_leaf");
    /* xor esi, esi; jmp jit_leaf */
    function *trampoline = emit(64, "\x31\xf6\xe9\xb9\xff\xff\xff", 7, "jit_trampoline");
    /* lea rax, [1f]; jmp rax; 1: ret */
    function *within = emit(128, "\x48\x8d\x05\x02\0\0\0\xff\xe0\xc3", 10, "jit_switch");
    for (int i = 0; i < 10000; i++) {
        jumps(leaf, 0);
        moves_and_jumps(leaf, 2);
        pushes_and_jumps(leaf, 0);
        trampoline();
        within();
    }
}

/* nop; jmp 1f; 1: mov ecx, rounds; 2: dec ecx; jnz 2b; ret. That runs 2 * rounds + 4 instructions,
 * and all such functions have the same first and last blocks. */
static function *emit_loop(size_t offset, unsigned rounds, const char *name) {
    char bytes[] = "\x90\xeb\0\xb9....\xff\xc9\x75\xfc\xc3";
    memcpy(bytes + 4, &rounds, sizeof rounds);
    return emit(offset, bytes, sizeof bytes - 1, name);
}

__attribute__((noipa)) static void call_often(function *target, function *direct_caller) {
    for (int i = 0; i < 5000; i++) {
        target();
        jumps(target, 0);
        if (direct_caller)
            direct_caller();
    }
}

static void run_reuse(void) {
    function *caller = emit(64, "\xe8\xbb\xff\xff\xff\xc3", 6, "jit_caller"); /* call 0; ret */
    call_often(emit_loop(0, 90, "jit_first"), caller);
    call_often(emit_loop(0, 30, "jit_second"), caller);
    call_often(emit_loop(0, 30, "jit_twin"), caller);
    call_often(emit_loop(8, 60, "jit_shifted"), NULL);
    call_often(emit_loop(0, 90, "jit_first"), caller);
}

int main(int count, char **arguments) {
    char path[64];
    CHECK(count == 3);
    printf("%d\n", getpid());
    const char *naming = arguments[2];
    sprintf(path, "jit-%d.dump", getpid());
    if (strstr("dump both", naming))
        open_dump(path);
    sprintf(path, "/tmp/perf-%d.map", getpid());
    if (strstr("map buffered both", naming)) {
        CHECK(map = fopen(path, "w"));
        setvbuf(map, NULL, strcmp(naming, "buffered") ? _IOLBF : _IOFBF, BUFSIZ);
    }
    code = map_pages(1, PROT_READ | PROT_WRITE | PROT_EXEC);
    (strcmp(arguments[1], "calls") ? run_reuse : run_calls)();
    return 0;
}
