/* With the trap flag set, SIGTRAP follows each instruction, and says where the next one is. */
#include "tests/guests/check.h"

enum { TRAP_FLAG = 0x100 };

extern const char first[], second[], callee[], returned[], cleared[];
static const void *stops[32];
static int count;

static void on_step(int number, siginfo_t *info, void *context) {
    CHECK(number == SIGTRAP && info->si_code == TRAP_TRACE && count < 32);
    CHECK(info->si_addr == (void *)REGISTERS(context)[REG_RIP]);
    stops[count++] = info->si_addr;
}

int main(void) {
    uint64_t seen;
    on_signal(SIGTRAP, on_step, 0);
    __asm__ volatile("sub $128, %%rsp; pushf; orl $0x100, (%%rsp); popf\n"
                     "nop\n"
                     "first: inc %%r11\n"
                     "second: call callee\n"
                     "returned: pushf; mov (%%rsp), %0; andl $~0x100, (%%rsp); popf\n"
                     "cleared: jmp 1f\n"
                     "callee: ret\n"
                     "1: add $128, %%rsp"
                     : "=r"(seen)
                     :
                     : "r11", "memory", "cc");
    CHECK(seen & TRAP_FLAG && count == 8);
    CHECK(stops[0] == first && stops[1] == second && stops[2] == callee && stops[3] == returned);
    CHECK(stops[7] == cleared);
    return 0;
}
