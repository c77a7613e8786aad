/* What a thread keeps for --model=fast. It is part of struct sim_thread, and is all zero under any
 * other model. */
#pragma once

#include "reports/events.h"

#include <stdbool.h>
#include <stdint.h>

enum burst_phase {
    PHASE_FULL,     /* the thread is young, and runs as under --model=sim */
    PHASE_MEASURED, /* the part of a burst that teaches the blocks their rates */
    PHASE_GAP,      /* no model runs */
    PHASE_WARM_UP,  /* the models run again, but still hold what the last burst left in them */
    PHASE_GLIMPSE,  /* a break in a gap for one timing window, to price misses of L2 */
};

struct thread_bursts {
    uint8_t phase;          /* enum burst_phase */
    uint8_t counter_offset; /* GAP_COUNTER in a gap, and otherwise 0 */
    bool hears_outcomes;    /* misses and mispredicts must go through bursts_hear */

    /* The timed block's misses of L2 at heavy sites. */
    uint8_t timed_miss_count;
    struct timed_miss {
        struct site_sums *sums;
        struct miss_price *price;
    } timed_misses[8];

    /* Moments and lengths are counts of instructions, unless they say ticks. */
    uint64_t ends_at, ends_by_ticks; /* the phase ends at whichever comes first */
    uint64_t gap_began_at;
    uint64_t warm_up;     /* the length of the next one */
    uint64_t familiar_at; /* when the gap was last found in a block that bursts know */
    uint64_t in_bursts;   /* so far, apart from the full phase */
    uint64_t gap_ends_at, gap_ends_by_ticks; /* kept here during a glimpse */
    /* How many misses of L2 gaps have charged, by weight, and at how many the next glimpse is due.
     */
    uint64_t priced_misses, glimpse_at;
    uint64_t glimpse_planned_at;

    uint64_t sample_at, period; /* the next sample of a gap, and the period that it ends */
    uint64_t mean_period;

    uint64_t random;
    struct rates *rates;
};
