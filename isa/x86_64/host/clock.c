/* The known work is a chain of dependent multiplications. Those of 32 bits take three cycles on
 * every Intel core since Nehalem and every Zen. Those of 64 take longer on Intel's E-cores, and
 * newer cores fold chains of additions. */
#include "isa/host/clock.h"

void host_clock_spin(uint64_t rounds) {
    uint32_t product = 3;
    __asm__ volatile("1: .rept 64; imul %0, %0; .endr; dec %1; jnz 1b"
                     : "+r"(product), "+r"(rounds)
                     :
                     : "cc");
}

uint64_t host_clock_counter(void) {
    __builtin_ia32_lfence(); /* or it would be read while earlier work is still running */
    return __builtin_ia32_rdtsc();
}
