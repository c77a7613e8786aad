/* What the time benchmark's C programs share. TIMED(f) calls f and prints how long that took, and
 * the benchmark compares the figure of a native run with f's inclusive Time. */
#pragma once

#include "tests/bench/accuracy/kernel.h"

#include <time.h>

/* The compiler must neither inline such a function nor rename it by cloning. */
#define PHASE __attribute__((noinline, used))

#define TIMED(function) timed(#function, function)

static inline long long nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static inline void timed(const char *name, void (*volatile function)(void)) {
    long long start = nanoseconds();
    function();
    fprintf(stderr, "stopwatch %s %lld\n", name, nanoseconds() - start);
}

static inline void must(int has_worked) {
    if (!has_worked) {
        perror("a call failed");
        exit(1);
    }
}

/* Takes about a microsecond a unit. */
static inline void work(long units) {
    uint64_t value = 1;
    for (long i = 0; i < units * 700; i++) {
        value = (value ^ value >> 29) * UINT64_C(0xbf58476d1ce4e5b9);
        __asm__ volatile("" : "+r"(value));
    }
}

static inline void sleep_microseconds(long count) {
    nanosleep(&(struct timespec){count / 1000000, count % 1000000 * 1000}, NULL);
}
