/* The core's real clock rate, which on most hosts is neither the rated one nor the TSC's. */
#pragma once

#include <stdint.h>

/* Takes a known number of cycles for each round, on every core of the architecture. */
enum { HOST_CLOCK_CYCLES_PER_ROUND = 192 };
void host_clock_spin(uint64_t rounds);

/* Reads the same counter of real time as isa_read_counter does in the runtime. */
uint64_t host_clock_counter(void);

/* Cycles a second, now, on the calling thread's core. Takes about 20 ms, and is not misled by
 * other work on the machine. The rate drifts: measure it beside the thing that it is to scale. */
double host_clock_hertz(void);
