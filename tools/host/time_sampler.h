/* Samples where a native run's threads spend elapsed time, whether they compute, are in the kernel
 * or are blocked. Time in the kernel goes to the instruction that entered it. It needs ptrace, but
 * no privilege. */
#pragma once

#include "tools/host/native.h"
#include "tools/host/places.h"

/* What runs have shown so far. Start with the first two fields set and the rest zero. */
struct time_samples {
    struct string_pool *files;
    /* Run the program on the sampler's own core. In a virtual machine, an interrupt for another
     * core may arrive only when that next enters the kernel, which gives system calls and page
     * faults far too many samples. */
    bool shares_core;
    struct place_counts nanoseconds;
    uint64_t lost_ns; /* for which threads waited for a core; not among the samples */
    uint64_t ticks;   /* at each of which every thread was sampled */
};

/* Adds a run, and gives its status as wait does. Returns 0 or a negative errno. */
int time_sampler_run(const struct native_command *command, struct time_samples *samples,
                     int *status);
