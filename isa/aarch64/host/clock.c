/* The known work is a chain of exclusive ors, which take one cycle on every core. The latency of a
 * multiplication differs between cores, and some fold chains of additions. */
#include "isa/host/clock.h"

void host_clock_spin(uint64_t rounds) {
    uint64_t value = 3;
    __asm__ volatile("1: .rept %3; eor %0, %0, %2; .endr; subs %1, %1, #1; b.ne 1b"
                     : "+&r"(value), "+&r"(rounds)
                     : "r"(UINT64_C(5)), "i"(HOST_CLOCK_CYCLES_PER_ROUND)
                     : "cc");
}

uint64_t host_clock_counter(void) {
    uint64_t ticks;
    /* Without the barrier it would be read while earlier work is still running. */
    __asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
}
