/* Adds up a run's system calls by name and its estimated native time, and notes both in the
 * profile. */
#pragma once

#include "reports/profile.h"
#include "reports/record/record_file.h"

struct kernel_entries {
    uint64_t costs[KERNEL_ENTRIES][PROFILE_EVENT_COUNT];
};

/* Appends a subtotal for each system call. The events are the profile's, in its order. */
void add_system_call_subtotals(const struct kernel_entries *entries, const enum event *events,
                               struct profile *profile, struct profile_part *part);

struct run_time {
    struct critical_path path; /* the longest that the first process has ended a program with */
    bool is_partial;           /* some of the run was not counted */
};

void run_time_add_record(struct run_time *time, const struct record_file *file);

/* `totals` are the whole run's, by enum event. Returns the run's critical path, which is all zero
 * if it is not known. */
struct critical_path run_time_path(const struct run_time *time, const uint64_t *totals,
                                   uint32_t core_count);
/* Returns the same, and writes the notes. */
struct critical_path run_time_note(const struct run_time *time, const uint64_t *totals,
                                   uint32_t core_count, struct profile *profile);
