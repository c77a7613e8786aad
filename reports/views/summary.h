/* The few lines that end a run: counters, time, what cost most, and how to open the profile. */
#pragma once

#include "reports/builder/builder.h"
#include "reports/views/summary_tables.h"

#include <stdio.h>

struct summary {
    const struct profile *profile; /* its notes name the CPU */
    const struct run_totals *totals;
    enum model model;
    bool could_be_faster; /* --model=fast would serve in its place */
    bool shares_l3;       /* the simulated CPU does, with other tenants */
    uint64_t page_faults; /* of the process tree, from the kernel */
    const char *path;     /* of the profile, or of its first file */
    size_t file_count;

    struct summary_tables tables; /* set by summary_rank */
};

/* Finds what cost most. It only reads the profile, so it can run while that is being written. */
void summary_rank(struct summary *summary);
void summary_print(FILE *out, const struct summary *summary);
