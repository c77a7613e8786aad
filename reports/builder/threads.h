/* Divides what a process has counted among its threads, for a profile that does not keep them
 * apart. The record has running totals for each thread, which lag a little while it runs. */
#pragma once

#include "reports/profile.h"
#include "reports/record/record_file.h"

struct thread_costs {
    uint64_t events[PROFILE_EVENT_COUNT];
};

/* The threads' totals at a process's last dump or zeroing. A zeroed one is the record's start. */
struct thread_marks {
    ARRAY(struct thread_costs) threads;
};

void thread_marks_advance(struct thread_marks *marks, const struct record_file *file);

/* Appends a subtotal for the process, with these costs, and then one for each of its threads, which
 * add up to the same. The costs and events are in the profile's order. Advances the marks. */
void add_process_subtotals(struct profile *profile, struct profile_part *part,
                           const struct record_file *file, const enum event *events,
                           const uint64_t *costs, struct thread_marks *marks);
