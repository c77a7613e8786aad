/* The part of a run's summary that says what cost most: threads, programs and functions. */
#pragma once

#include "reports/analysis/hot_spots.h"
#include "reports/analysis/native_time.h"

#include <stdio.h>

struct summary_tables {
    struct analysis analysis;
    enum time_focus focus;
    struct time_split run; /* or, if its time is unknown, the sum over its threads */
    uint8_t *owners;       /* see own_code.h */
    uint8_t *spinning;     /* see spinning.h */
};

/* Does the costly part. It only reads the profile, so it can run while that is being written. */
void summary_tables_prepare(struct summary_tables *tables, const struct profile *profile);

/* Prints a line for the threads and one for the programs, where there are several. */
void summary_print_owners(FILE *out, const struct summary_tables *tables);
void summary_print_functions(FILE *out, const struct summary_tables *tables);
