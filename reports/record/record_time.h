/* Works out the times that a record only implies: the event Time, the wait of a thread that died in
 * a system call, and where the process's critical path ended. */
#pragma once

#include "reports/record/record_file.h"

/* Sets Time in a list of costs whose cycles are still in ticks. */
static inline void record_set_time(const struct record_file *file, uint64_t *costs) {
    costs[EVENT_TIME] = ticks_to_ns(costs[EVENT_CYCLES], file->ns_per_tick) + costs[EVENT_KERNEL] +
                        costs[EVENT_WAIT];
}

struct critical_path record_end_path(const struct record_file *file);

/* Adds the wait that the end of the process cut short, if the thread had one, to Wait and Idle.
 * `end` is what record_end_path gives. */
void record_add_open_wait(const struct record_file *file, const struct critical_path *end,
                          const struct record_thread *thread, uint64_t *costs);
