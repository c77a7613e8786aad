/* Where a native run would have spent its time, for profiles that have the time events. */
#pragma once

#include "reports/analysis/metric.h"

/* In nanoseconds. */
struct time_split {
    uint64_t user, kernel, waiting;
};

static inline uint64_t time_split_total(struct time_split split) {
    return cost_add(cost_add(split.user, split.kernel), split.waiting);
}

static inline bool is_mostly_waiting(struct time_split split) {
    return split.waiting > time_split_total(split) / 2;
}

/* Adds up all threads, without their idle time. Gives zeros if the profile lacks the events. */
struct time_split time_of_threads(const struct profile *profile);

/* Gives the time from the run's start to its end, or returns false and leaves the split alone. */
bool time_of_run(const struct profile *profile, struct time_split *split);

/* What code must be ranked by, so that the top is what a stopwatch would blame. */
enum time_focus {
    FOCUS_CYCLES, /* nearly all the time goes to user code */
    FOCUS_BUSY,   /* the kernel takes much of it */
    FOCUS_ACTIVE, /* waiting takes much of it */
};

enum time_focus focus_of_split(struct time_split split);

/* Goes by the run's time where that is known. In the sum over threads, a thread that waits for
 * another's work would make a run that only computes look like one that waits. */
enum time_focus focus_of_run(const struct profile *profile);

/* Appends Active, or Busy if that is the focus, and then User, Kernel and Blocked. */
void metrics_add_times(struct metrics *metrics, const struct profile *profile,
                       enum time_focus focus);

/* If the first metric is Time or Wait, has rows ranked by it without its idle part. That metric is
 * appended if it is not there. */
void metrics_rank_without_idle(struct metrics *metrics, const struct profile *profile);
