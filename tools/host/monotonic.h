/* Reads the monotonic clock, which never jumps when the date is set. */
#pragma once

#include <stdint.h>
#include <time.h>

#define MILLISECOND UINT64_C(1000000) /* in nanoseconds */

static inline uint64_t monotonic_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static inline double monotonic_seconds(void) {
    return 1e-9 * (double)monotonic_ns();
}
