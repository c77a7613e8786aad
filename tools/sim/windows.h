/* Timing windows. Under --model=sim, the core model runs only for about a thousand instructions at
 * a time, and what it measures there sets the costs that are charged elsewhere. windows.c has the
 * method. Runs in the dispatcher. */
#pragma once

#include "reports/record/record.h"
#include "tools/sim/outcome_costs.h"

#include <stdbool.h>

enum { BLOCK_SAMPLE_BITS = 9 };

struct windows {
    uint64_t opens_at;       /* the next window opens at this count of instructions */
    uint64_t opens_by_ticks; /* or at this count of ticks, if that comes first */
    int32_t length, left;    /* instructions, in the window that is open */
    /* How many instructions each one in the open window stands for, counting the gap before it. It
     * is 0 while no window is open. */
    uint32_t stands_for;
    /* What the outcomes of the running block would have been charged outside a window. */
    uint64_t outcome_ticks;
    uint64_t started_at, closed_at;
    uint64_t random;
    uint32_t skipped_share; /* see windows_resume; in units of 1/SCALE_ONE */
    uint32_t gap_in_bursts; /* likewise; in instructions */

    /* Sums over the open window: the ticks that the core model measured, and by how much those
     * exceed what would have been charged without it. */
    int64_t ticks, residual;
    int64_t drift; /* the estimated ticks by which the thread's total is too low */

    struct outcome_costs costs;
    /* The timed executions of each block in the open window, in a direct-mapped table. */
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

/* Under --model=fast: no window could open for so many instructions. The windows of the next
 * `length` stand for those as well, and the first opens soon after `delay`. */
void windows_resume(struct sim_thread *self, uint64_t skipped, uint64_t delay, uint64_t length);

/* Opens or closes a window if it is time to. Returns whether one is open. */
bool windows_advance(struct sim_thread *self);

/* Takes the ticks that the core model measured for one execution of a block. */
void windows_learn(struct sim_thread *self, uint32_t block, unsigned instruction_count,
                   uint64_t ticks);

/* Moves the core's top-down figures to the totals, scaled up to the instructions that they stand
 * for. */
void windows_take_causes(struct sim_thread *self);
