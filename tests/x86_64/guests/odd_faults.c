/* Faults of instructions that a translator does not simply copy, and a handler's view of them. */
#include "tests/guests/check.h"

#include <setjmp.h>

static sigjmp_buf escape;
static siginfo_t caught;
static greg_t trap;

static void on_fault(int number, siginfo_t *info, void *context) {
    (void)number;
    caught = *info;
    trap = REGISTERS(context)[REG_TRAPNO];
    siglongjmp(escape, 1);
}

#define EXPECT(number, code, address, ...)                               \
    do {                                                                 \
        caught.si_signo = 0;                                             \
        if (!sigsetjmp(escape, 1))                                       \
            __asm__ volatile(__VA_ARGS__);                               \
        CHECK(caught.si_signo == (number) && caught.si_code == (code) && \
              caught.si_addr == (address));                              \
    } while (0)

int main(void) {
    enum { GENERAL_PROTECTION = 13 };
    stack_t stack = {.ss_sp = map_pages(16, PROT_READ | PROT_WRITE), .ss_size = 16 * PAGE};
    CHECK(sigaltstack(&stack, NULL) == 0);
    on_signal(SIGSEGV, on_fault, SA_ONSTACK);
    unsigned char *closed = map_pages(1, PROT_NONE);

    EXPECT(SIGSEGV, SI_KERNEL, NULL, "jmp *%0" : : "r"(0xdeadbeefdeadbeef));
    CHECK(trap == GENERAL_PROTECTION);
    EXPECT(SIGSEGV, SI_KERNEL, NULL, "push %0; ret" : : "r"(0x8000000000000000));
    EXPECT(SIGSEGV, SEGV_MAPERR, (void *)-PAGE, "call *%0" : : "r"(-PAGE));
    EXPECT(SIGSEGV, SEGV_ACCERR, closed, "mov %0, %%rsp; popf" : : "r"(closed));
    EXPECT(SIGSEGV, SEGV_ACCERR, closed, "lea 8(%0), %%rsp; pushf" : : "r"(closed));
    EXPECT(SIGSEGV, SEGV_ACCERR, closed, "lea 8(%0), %%rsp; call main" : : "r"(closed));
    if (__builtin_cpu_supports("avx"))
        EXPECT(SIGSEGV, SI_KERNEL, NULL, "xgetbv" : : "c"(5) : "rax", "rdx");
    return 0;
}
