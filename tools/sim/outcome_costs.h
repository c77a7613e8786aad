/* Estimates what each kind of miss, and a mispredict, costs in the program that a thread runs.
 * outcome_costs.c has the method. Runs in the dispatcher. */
#pragma once

#include "tools/model/machine.h"

/* A miss has a cost for each kind of access, each level that the line came from, and whether it was
 * prefetched. No miss comes from L1, so that level's entry holds the cost of a page walk. */
enum { MISS_COST_COUNT = ACCESS_KINDS * SOURCE_COUNT * 2 };

struct outcome_costs {
    struct outcome_cost {
        uint32_t time;         /* in units of CPU_CYCLE */
        uint16_t ticks;        /* what the machine is charging */
        uint16_t weight;       /* the outcomes that it rests on */
    } of[MISS_COST_COUNT + 1]; /* the last is a mispredict */
};

/* The outcomes of one block over a window. Their price is subtracted from the block's ticks to give
 * its standing cost. Those of the costliest kind are counted, and priced only at the end, after
 * that kind's cost has been updated. Otherwise the block's cost and the kind's would both move to
 * make up for the same error. */
struct outcome_tally {
    int64_t others; /* in units of CPU_CYCLE */
    uint32_t costliest, costliest_count;
};

struct sim_thread;

/* Starts from the machine's guesses. */
void outcome_costs_start(struct sim_thread *self);

/* Updates the costs from the block that has just been timed at `ticks`. Outside a window it would
 * have been charged outcome_ticks + standing. */
void outcome_costs_learn(struct sim_thread *self, int64_t ticks, int64_t outcome_ticks,
                         int64_t standing, struct outcome_tally *tally);

static inline int64_t outcome_costs_ticks(const struct outcome_costs *costs,
                                          struct outcome_tally tally) {
    return (tally.others + (int64_t)tally.costliest_count * costs->of[tally.costliest].time) /
           CPU_TICK;
}

/* Has the machine charge the estimated costs, scaled by 1 + correction / SCALE_ONE. */
enum { SCALE_ONE = 1 << 10 };
void outcome_costs_apply(struct sim_thread *self, int64_t correction);
