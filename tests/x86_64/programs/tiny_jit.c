/* Makes code as a JIT does, names it, and calls it in the ways that JITs do. It prints its pid. */
#include "tests/guests/check.h"

typedef void function(void);

static unsigned char *code;
static FILE *map;

static function *emit(size_t offset, const void *bytes, size_t size, const char *name) {
    memcpy(code + offset, bytes, size);
    fprintf(map, "%lx %zx %s\n", (long)(code + offset), size, name);
    fflush(map);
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

int main(int count, char **arguments) {
    char path[64];
    CHECK(count == 2);
    printf("%d\n", getpid());
    sprintf(path, "/tmp/perf-%d.map", getpid());
    CHECK(map = fopen(path, "w"));
    code = map_pages(1, PROT_READ | PROT_WRITE | PROT_EXEC);
    if (!strcmp(arguments[1], "calls"))
        run_calls();
    return 0;
}
