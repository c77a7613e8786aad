/* Checks that xsave, xrstor and signal frames keep to the state that CPUID advertises. Prints the
 * size of the xsave area, and that of the state in a signal frame. */
#include "tests/guests/check.h"

#include <cpuid.h>

enum { ROOM = 4 * PAGE, HEADER = 512, UNTOUCHED = 0xa5, FRAME_NOTE = 464 };
#define EVERYTHING UINT64_C(0x12345678ffffffff)

static _Alignas(64) unsigned char area[ROOM];
static unsigned advertised, size, frame_size;

static void prepare(void) {
    memset(area, UNTOUCHED, sizeof area);
    memset(area + HEADER, 0, 64);
}

static void check_area(void) {
    CHECK(!(*(uint64_t *)(area + HEADER) & ~(uint64_t)advertised));
    for (unsigned at = size; at < ROOM; at++)
        CHECK(area[at] == UNTOUCHED);
}

/* rax and the carry flag must come through. */
#define RUN(text, ...)                                \
    do {                                              \
        uint64_t mask = EVERYTHING;                   \
        _Bool carry;                                  \
        __asm__ volatile("stc; " text                 \
                         : "+a"(mask), "=@ccc"(carry) \
                         : "d"(-1), [area] "r"(area)  \
                         : "memory", ##__VA_ARGS__);  \
        CHECK(mask == EVERYTHING && carry);           \
    } while (0)
#define SAVE(...)         \
    do {                  \
        prepare();        \
        RUN(__VA_ARGS__); \
        check_area();     \
    } while (0)

static unsigned read_keys(void) {
    unsigned keys;
    __asm__ volatile("rdpkru" : "=a"(keys) : "c"(0) : "rdx");
    return keys;
}

static void write_keys(unsigned keys) {
    __asm__ volatile("wrpkru" : : "a"(keys), "c"(0), "d"(0));
}

static void skip_save(int number, siginfo_t *info, void *context) {
    (void)number, (void)info;
    CHECK((uint64_t)REGISTERS(context)[REG_RAX] == EVERYTHING);
    REGISTERS(context)[REG_RIP] += 3;
}

static void check_instructions(int has_keys) {
    unsigned eax, ebx, ecx, edx;
    __cpuid_count(13, 0, advertised, size, ecx, edx);
    __cpuid_count(13, 1, eax, ebx, ecx, edx);
    SAVE("xsave (%[area])");
    SAVE("xsave64 area(%%rip)");
    SAVE("mov %[area], %%r8; xsave (%%r8)", "r8");
    SAVE("mov %[area], %%r11; xsave (%%r11)", "r11");
    SAVE("mov %%rax, %%r10; not %%r10; lea 1(%%r10,%[area]), %%r10; xsave (%%r10,%%rax)", "r10");
    if (eax & bit_XSAVEOPT)
        SAVE("xsaveopt (%[area])");
    if (eax & bit_XSAVEC)
        SAVE("xsavec (%[area])");
    unsigned keys = has_keys ? read_keys() : 0;
    prepare();
    RUN("xsave (%[area]); xrstor (%[area])");
    CHECK(!has_keys || read_keys() == keys);
    on_signal(SIGSEGV, skip_save, 0);
    RUN("mov $64, %%ecx; xsave (%%rcx)", "rcx");
}

static void clear_vectors(int number, siginfo_t *info, void *context) {
    const unsigned *note =
        (unsigned *)((char *)((ucontext_t *)context)->uc_mcontext.fpregs + FRAME_NOTE);
    (void)number, (void)info;
    frame_size = note[0] == FP_XSTATE_MAGIC1 ? note[4] : HEADER;
    __asm__ volatile("vzeroall");
}

static void clear_keys(int number, siginfo_t *info, void *context) {
    (void)number, (void)info, (void)context;
    write_keys(0);
}

/* Registers survive a handler even if the CPU does not advertise them. */
static void check_signals(int has_keys) {
    static const uint64_t before[4] = {1, 2, 3, 4};
    uint64_t after[4];
    long number = SYS_kill;
    on_signal(SIGUSR1, clear_vectors, 0);
    __asm__ volatile("vmovdqu %2, %%ymm3; syscall; vmovdqu %%ymm3, %1; vzeroall"
                     : "+a"(number), "=m"(after)
                     : "m"(before), "D"(getpid()), "S"(SIGUSR1)
                     : "rcx", "r11", "memory");
    CHECK(!memcmp(before, after, sizeof after));
    raise(SIGUSR1);
    if (has_keys) {
        write_keys(0x50);
        on_signal(SIGUSR2, clear_keys, 0);
        CHECK(!raise(SIGUSR2) && read_keys() == 0x50);
    }
}

/* The argument says whether the host has protection keys. */
int main(int argc, char **argv) {
    unsigned eax, ebx, ecx, edx;
    int has_keys = argc > 1 && atoi(argv[1]);
    __cpuid(1, eax, ebx, ecx, edx);
    if (ecx & bit_OSXSAVE)
        check_instructions(has_keys);
    check_signals(has_keys);
    printf("%u %u\n", size, frame_size);
}
