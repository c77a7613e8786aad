/* Reads a record's banks and adds them up. Only the tally uses this. */
#pragma once

#include "reports/base/array.h"
#include "reports/record/record_bank.h"
#include "reports/record/tally.h"

struct arc_sum {
    uint64_t count;
    uint64_t costs[PROFILE_EVENT_COUNT];
};

/* The wait of a thread that died in a system call. */
struct open_wait {
    uint32_t arc;
    uint64_t costs[PROFILE_EVENT_COUNT];
};

struct bank_sums {
    const struct record_file *file;
    const struct record *record;
    int fd;
    enum model model;
    struct record_header header; /* with the counts that the arrays below go by */
    uint32_t first_bank, end_bank;
    uint64_t limit; /* no sound cost or count in these banks together is as high */

    uint64_t *counts; /* for each block */
    uint64_t *ticks;  /* for each block: its count times its cost; NULL without cycles */
    uint64_t *cells;
    uint64_t *passes;             /* for each route: how often its last step has run */
    uint64_t totals[EVENT_COUNT]; /* cycles are in ticks */
    /* For each bank, the totals that follow from its counters: where a dead thread got to. */
    uint64_t (*reached)[PROFILE_EVENT_COUNT];
    ARRAY(struct open_wait) open_waits; /* the totals above include these */

    struct arc_sum *arcs;         /* those that were read last, with open calls closed */
    ARRAY(struct arc_sum) extras; /* what wide costs, open calls and waits add to a few arcs */
    uint32_t *extra_of;           /* for each arc: an index into those plus one, or 0 */
};

/* Fixes how many entries of each table are read, since the process may be adding more. */
void bank_sums_start(struct bank_sums *sums, const struct record_file *file, int bank);
void bank_sums_free(struct bank_sums *sums);

/* These return 0 or a negative errno. The first reads all but the arcs. The second follows it, and
 * changes nothing else, so another thread may use the rest meanwhile. If the record is final, it
 * may be called for one stretch of arcs after another, from 0 on, none longer than the first. */
int bank_sums_read(struct bank_sums *sums);
int bank_sums_read_arcs(struct bank_sums *sums, uint32_t first, uint32_t count);

/* Copies a block, and returns whether the copy has instructions and refers only to what exists. */
static inline bool bank_sums_block(const struct bank_sums *sums, size_t id,
                                   struct record_block *block) {
    *block = RECORD_COPY(sums->record->blocks[id]);
    return block->instruction_count &&
           (uint64_t)block->first_instruction + block->instruction_count <=
               sums->header.instruction_count &&
           block->first_cell <= sums->header.cell_count &&
           block->module < sums->header.module_count;
}

/* Some sound values are negative, so this compares the magnitude. The limit is at most 2^62. */
static inline bool is_within(uint64_t value, uint64_t limit) {
    return value + limit <= 2 * limit;
}
