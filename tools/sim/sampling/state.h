/* What a thread keeps for sampling and for the virtual PMU. It is part of struct sim_thread. */
#pragma once

#include "reports/record/record_sampling.h"

#include <stdbool.h>

/* How a sampler finds the instruction that completes its period. */
enum sampler_kind {
    SAMPLER_TOTAL,   /* a running total says when it is near, and traced blocks where it is */
    SAMPLER_MIX,     /* there is no running total, so every block is traced */
    SAMPLER_OUTCOME, /* the slow path of a miss or a mispredict tells it */
    SAMPLER_CYCLES,  /* penalties as outcomes, and a block's own cycles as a total */
    SAMPLER_TIMED,   /* the accesses of a block, once the core model has their latencies */
};

struct sampler {
    struct record_sampler order;
    enum sampler_kind kind;
    uint64_t period;   /* the one that is running */
    uint64_t deadline; /* the position that completes it; while paused, the distance to that */
    uint64_t counted;  /* the position, where no running total gives it */
    uint64_t began;    /* the thread's clock when the period did */
    uint64_t sampled;  /* the sum of its periods */
    uint64_t owed;     /* completed periods, in events, that no sample has been taken for yet */
};

struct thread_sampling {
    uint32_t generation; /* of the orders that it has read */
    unsigned count;
    bool is_on; /* some sampler is not paused */
    bool hears_outcomes;
    bool is_planned; /* is_near and the thread's deadlines are up to date */
    bool is_near;
    uint64_t planned_instructions, planned_ticks;
    uint64_t random;
    struct sampler samplers[RECORD_SAMPLERS_PER_THREAD];

    int32_t creator; /* noted before the clone, for the collector */
    uint32_t creator_serial;
};
