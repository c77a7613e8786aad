/* Sets up the clocks by which the runtimes time the kernel and turn cycles into nanoseconds. */
#pragma once

#include "tools/protocol/run_clock.h"

/* Takes about half a millisecond. With `megahertz` 0, it measures the rate of the host's core too.
 * Returns the time on CLOCK_MONOTONIC at which the run's clock starts. */
uint64_t clocks_start(struct run_clock *clock, uint32_t megahertz);
