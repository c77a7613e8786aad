/* Under --model=sim, the core model runs only in short windows, which teach each block its cost. */
#pragma once

#include "reports/record/record.h"
#include "tools/sim/outcome_costs.h"

#include <stdbool.h>

enum { BLOCK_SAMPLE_BITS = 9 };

struct windows {
    uint64_t opens_at;       /* the bank's count of instructions at which the next window does */
    uint64_t opens_by_ticks; /* or its cycles, if those come first */
    int32_t length, left;    /* instructions, in the window that is open */
    uint32_t stands_for;     /* how many windows' worth of instructions have run since the last */
    uint64_t
        outcome_ticks; /* that the block now running would have been charged outside a window */
    uint64_t started_at, closed_at;
    uint64_t random;

    /* Over the window: what the core model said, and by how much the standing costs fell short. */
    int64_t ticks, residual;
    int64_t drift; /* the estimated shortfall of the whole thread so far */

    struct outcome_costs costs;
    struct block_sample {
        uint32_t block, count;
        int64_t ticks;
        struct outcome_tally outcomes;
    } samples[1 << BLOCK_SAMPLE_BITS];
    uint8_t weights[RECORD_MAX_BLOCKS]; /* the executions that a block's cost rests on */
};

struct sim_thread;

/* As a thread starts, before its first epoch. */
void windows_start(struct sim_thread *self);

/* Opens or closes a window if it is time to. Returns whether one is open. */
bool windows_advance(struct sim_thread *self);

/* Takes what the core model said of one execution of a block. */
void windows_learn(struct sim_thread *self, uint32_t block, unsigned instruction_count,
                   uint64_t ticks);

/* Moves the core's top-down figures to the totals, scaled up to the instructions that they stand
 * for. */
void windows_take_causes(struct sim_thread *self);
