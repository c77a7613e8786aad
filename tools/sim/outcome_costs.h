/* Learns what each kind of miss, and a mispredict, costs in the program that a thread runs. */
#pragma once

#include "tools/model/machine.h"

/* By kind of access, supplier and whether it was prefetched. A page walk takes the place of L1. */
enum { MISS_COST_COUNT = ACCESS_KINDS * SOURCE_COUNT * 2 };

struct outcome_costs {
    struct outcome_cost {
        uint32_t time;         /* in units of CPU_CYCLE */
        uint16_t ticks;        /* what the machine is charging */
        uint16_t weight;       /* the outcomes that it rests on */
    } of[MISS_COST_COUNT + 1]; /* the last is a mispredict */
};

/* The outcomes of one block over a window. Those of one dear kind are counted instead of priced,
 * or the block and the kind would both make up for the same error. */
struct outcome_tally {
    int64_t others; /* in units of CPU_CYCLE */
    uint32_t costliest, costliest_count;
};

struct sim_thread;

/* Starts from the machine's guesses. */
void outcome_costs_start(struct sim_thread *self);

/* Takes the block that has just been timed: its ticks, and the two parts of what it would have been
 * charged otherwise. */
void outcome_costs_learn(struct sim_thread *self, int64_t ticks, int64_t outcome_ticks,
                         int64_t standing, struct outcome_tally *tally);

static inline int64_t outcome_costs_ticks(const struct outcome_costs *costs,
                                          struct outcome_tally tally) {
    return (tally.others + (int64_t)tally.costliest_count * costs->of[tally.costliest].time) /
           CPU_TICK;
}

/* Has the machine charge what has been learned, and so many parts in SCALE_ONE more. */
enum { SCALE_ONE = 1 << 10 };
void outcome_costs_apply(struct sim_thread *self, int64_t correction);
