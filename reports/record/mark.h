/* Remembers how far a record had got, so that a later tally can give only what has been added. */
#pragma once

#include "reports/record/bank_sums.h"

#include <stddef.h>

/* A zeroed one is the start of the record. Use each with one bank, or always with all of them. */
struct tally_mark {
    struct tally_level {
        uint64_t *values;
        size_t count;
    } counts, ticks, cells, arcs, totals;
};

/* Takes the mark off the sums, which must have their arcs, and moves it up to where they were. */
void tally_mark_advance(struct tally_mark *mark, struct bank_sums *sums);
void tally_mark_free(struct tally_mark *mark);
