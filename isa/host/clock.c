/* Finds the clock rate by timing work that takes a known number of cycles. */
#include "isa/host/clock.h"

#include <stdlib.h>
#include <time.h>

/* A burst is much shorter than a time slice, so most bursts run undisturbed. */
enum { BURSTS = 301, ROUNDS_PER_BURST = 1000 };

static int by_value(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double host_clock_hertz(void) {
    double seconds[BURSTS];
    for (int burst = 0; burst < BURSTS; burst++) {
        struct timespec start, end;
        clock_gettime(CLOCK_MONOTONIC, &start);
        host_clock_spin(ROUNDS_PER_BURST);
        clock_gettime(CLOCK_MONOTONIC, &end);
        seconds[burst] =
            (double)(end.tv_sec - start.tv_sec) + 1e-9 * (double)(end.tv_nsec - start.tv_nsec);
    }
    qsort(seconds, BURSTS, sizeof *seconds, by_value);
    return (double)HOST_CLOCK_CYCLES_PER_ROUND * ROUNDS_PER_BURST / seconds[BURSTS / 4];
}
