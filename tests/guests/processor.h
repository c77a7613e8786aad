/* The few instructions that portable test programs need, for each architecture. */
#pragma once

#include <stdint.h>

/* Tells the core that the thread is only waiting. */
static inline __attribute__((always_inline)) void spin_pause(void) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    __asm__ volatile("yield" : : : "memory");
#endif
}

/* The processor's counter of real time. */
static inline __attribute__((always_inline)) uint64_t read_counter(void) {
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    uint64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#endif
}

/* A loop of two instructions, which counts operand 0 down to zero. */
#ifdef __x86_64__
#define COUNT_DOWN "1: dec %0; jnz 1b\n"
#else
#define COUNT_DOWN "1: subs %0, %0, #1; b.ne 1b\n"
#endif
