/* The clock by which all processes of a run measure real time. It is the processor's own counter,
 * because reading that takes no system call. */
#pragma once

#include <stdint.h>

struct run_clock {
    uint64_t origin;        /* the counter's value shortly before the run */
    uint64_t ns_per_period; /* in units of 2^-32, like the next */
    uint64_t ns_per_tick;   /* of the simulated core */
    /* The part of a system call's measured time that is not the kernel's: reading the counter, and
     * the instruction itself, which the model charges as cycles. */
    uint32_t call_overhead_ns;
    uint32_t core_count; /* that the run may use */
};

/* Turns a reading of the counter into nanoseconds. The result is never 0. */
static inline uint64_t run_clock_ns(const struct run_clock *clock, uint64_t counter) {
    uint64_t periods = counter > clock->origin ? counter - clock->origin : 0;
    return 1 + (uint64_t)((unsigned __int128)periods * clock->ns_per_period >> 32);
}
