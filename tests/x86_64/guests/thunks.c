/* Retpolines and return thunks keep the flags and every register, and a fault inside one is
 * reported at its own instruction. */
#include "tests/guests/check.h"

#include <setjmp.h>

/* through_thunks(a, b) compares them, and reads the flags after a call, a jump and a return that
 * all go through thunks. overflow_in_thunk(top) leaves room on the stack for one call only. */
__asm__(".text\n"
        "retpoline: call 1f\n"
        "0: pause; lfence; jmp 0b\n"
        "1: mov %r11, (%rsp); ret\n"
        "return_thunk: call 1f\n"
        "0: pause; lfence; jmp 0b\n"
        "1: lea 8(%rsp), %rsp; ret\n"
        "first: lea second(%rip), %r11; jmp retpoline\n"
        "second: lea 1(%r10), %r10; jmp return_thunk\n"
        "through_thunks: mov $40, %r10d; xor %eax, %eax; lea first(%rip), %r11\n"
        "cmp %rsi, %rdi; call retpoline\n"
        "setl %al; add %r10, %rax; ret\n"
        "overflow_in_thunk: lea 8(%rdi), %rsp; call retpoline\n");
long through_thunks(long a, long b);
void overflow_in_thunk(void *lowest);
extern const char retpoline[];

static sigjmp_buf back;
static unsigned char *lowest;

static void on_fault(int number, siginfo_t *info, void *context) {
    (void)number;
    CHECK(REGISTERS(context)[REG_RIP] == (greg_t)retpoline);
    CHECK(REGISTERS(context)[REG_RSP] == (greg_t)lowest && info->si_addr == lowest - 8);
    siglongjmp(back, 1);
}

int main(void) {
    for (long i = 0; i < 30000; i++)
        CHECK(through_thunks(i % 3, 1) == 41 + (i % 3 < 1));

    stack_t other = {.ss_sp = map_pages(16, PROT_READ | PROT_WRITE), .ss_size = 16 * PAGE};
    lowest = map_pages(2, PROT_NONE) + PAGE;
    CHECK(!sigaltstack(&other, NULL) && !mprotect(lowest, PAGE, PROT_READ | PROT_WRITE));
    on_signal(SIGSEGV, on_fault, SA_ONSTACK);
    if (!sigsetjmp(back, 1))
        overflow_in_thunk(lowest);
    return 0;
}
