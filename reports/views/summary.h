/* The few lines that end a run: counters, the costliest functions, and how to open the profile. */
#pragma once

#include "reports/builder/builder.h"

#include <stdio.h>

enum { SUMMARY_FUNCTIONS = 10 };

struct summary {
    const struct profile *profile; /* its notes name the CPU */
    const struct run_totals *totals;
    enum model model;
    uint64_t page_faults; /* of the process tree, from the kernel */
    const char *path;     /* of the profile, or of its first file */
    size_t file_count;

    /* Set by summary_rank. */
    struct ranked_function {
        uint32_t function;
        uint64_t cost;
    } top[SUMMARY_FUNCTIONS];
    size_t top_count;
    uint64_t total;
};

/* Finds the costliest functions, from the profile and the model. It only reads the profile, so it
 * can run while that is being written. */
void summary_rank(struct summary *summary);
void summary_print(FILE *out, const struct summary *summary);
