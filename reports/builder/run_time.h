/* Adds up a run's system calls by name and its estimated native time, and notes both in the
 * profile. */
#pragma once

#include "reports/profile.h"
#include "reports/record/record_file.h"

struct run_time {
    uint64_t by_kernel_entry[KERNEL_ENTRIES][PROFILE_EVENT_COUNT];
    struct critical_path path; /* the longest that the first process has ended a program with */
    bool is_partial;           /* some of the run was not counted */
};

void run_time_add_record(struct run_time *time, const struct record_file *file);

/* `totals` are the whole run's, by enum event. Returns the run's critical path, which is all zero
 * if it is not known. */
struct critical_path run_time_note(const struct run_time *time, const uint64_t *totals,
                                   uint32_t core_count, struct profile *profile);
