/* Repeated native runs of a command, under real counters or a stopwatch. Children are included. */
#pragma once

#include "tools/host/sampler.h"
#include "tools/host/verdict.h"

struct measurement {
    struct counter_event event;
    bool less_faults; /* the event over-counts by one at each page fault, so take those off */

    struct readings counts; /* none if it could not be opened or never got onto the PMU */
    int error;              /* why it could not be opened: a negative errno */
    bool is_scaled;
};

/* Counts events in user mode. They are split into groups that fit the hardware, and each group has
 * runs of its own. `observations`, unless NULL, learns what the runs mapped.
 * Returns 0, or a negative errno if the command could not be run. */
int measure_events(const struct native_command *command, struct measurement *measurements,
                   size_t count, size_t runs, struct observations *observations);

/* Enters one run's value, given the page faults of that run. */
void measurement_add(struct measurement *measurement, struct counter_value value, uint64_t faults);

/* Below this, user time is mostly the cost of starting a process. */
enum { TIMING_SHORTEST_MS = 20 };

struct timing {
    struct readings cpu_seconds;   /* user and kernel mode together */
    struct readings hertz;         /* the clock rate after each run that was long enough */
    struct readings run_seconds;   /* elapsed */
    struct readings lost_seconds;  /* for which the first thread waited for a core */
    struct readings rival_seconds; /* for which other programs had an average core */
    struct readings own_faults;    /* from the exec on */
    /* Summed over the runs. */
    double user_seconds, kernel_seconds, elapsed_seconds;
    double minor_faults, major_faults, context_switches;
};

/* Adds runs to a timing, which starts zeroed. Returns 0 or a negative errno. */
int measure_time(const struct native_command *command, size_t runs, struct timing *timing);
struct estimate timing_user_seconds(const struct timing *timing);
struct estimate timing_kernel_seconds(const struct timing *timing);
/* Converts user time to cycles. Returns false if the runs were too short to time. */
bool timing_cycles(const struct timing *timing, struct estimate *cycles);
