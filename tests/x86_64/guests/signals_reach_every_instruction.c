/* Go stops a thread by signalling it until it is found at a safe point, wherever that is. */
#include "tests/guests/check.h"

extern const char safe_point[];
static volatile int found, tries;

static void on_tick(int number, siginfo_t *info, void *context) {
    (void)number, (void)info;
    found |= REGISTERS(context)[REG_RIP] == (greg_t)safe_point;
    CHECK(found || ++tries < 20000);
}

int main(void) {
    on_signal(SIGALRM, on_tick, 0);
    tick_every(500);
    __asm__ volatile("1: nop; pause\n"
                     "safe_point: cmpl $0, %0; je 1b"
                     :
                     : "m"(found)
                     : "cc");
    tick_every(0);
    return 0;
}
