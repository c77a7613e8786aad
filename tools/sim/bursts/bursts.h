/* --model=fast. The models run only in bursts, which teach each block its rates: its cycles, misses
 * and mispredicts for one execution. In the gaps between bursts a block counts exactly, and is
 * charged by those rates. docs/internals/models.md has the method.
 *
 * Call these only while has_bursts(). Unless noted, they run in the dispatcher. */
#pragma once

#include "tools/sim/sim.h"

static inline bool has_bursts(void) {
    return sim.model == MODEL_FAST;
}

/* These two may be called under any model. */
static inline bool is_in_gap(const struct sim_thread *self) {
    return self->bursts.phase == PHASE_GAP;
}

/* In a gap only the first two words of the packed totals change, so calls save no more. */
static inline enum isa_frames frames_in_gap(void) {
    return sim.frames == ISA_FRAMES_FULL ? ISA_FRAMES_GAP : sim.frames;
}

/* For a bank that has never been used. A thread that takes over a bank keeps its rates. */
void bursts_start(struct sim_thread *self);

/* Goes on to the next phase if it is time to. */
void bursts_advance(struct sim_thread *self);

/* In a gap, before a block runs. */
void bursts_enter_block(struct sim_thread *self, const struct vm_block *block);

/* Keeps L3 up to date with the use of these bytes; see tools/model/stale_cache.h. */
void bursts_follow_range(struct sim_thread *self, uint64_t address, uint64_t size);
/* Whether gaps do the same for an access. It may be called during translation. */
bool bursts_follow_site(uint32_t site);

/* Takes the outcome of a miss or a mispredict while hears_outcomes is set, and returns the one to
 * charge, which may be empty. Only data has an address. It may run on the probe stack. */
struct outcome bursts_hear(struct sim_thread *self, uint32_t site, struct outcome outcome,
                           uint64_t address);

/* Takes the ticks of a timed block that has timed_misses. They teach nothing else. */
void bursts_learn_far_misses(struct sim_thread *self, uint32_t block, uint64_t ticks, bool is_warm);

/* What a string instruction's reads, or its writes, have done to the caches. */
struct string_outcomes {
    uint64_t lines, misses, l2_misses, last_misses, walks, ticks;
};
void bursts_learn_string(struct sim_thread *self, uint32_t site,
                         const struct string_outcomes *found);
/* Fills in the rest from `lines`. Returns false if too little is known of strings of that size. */
bool bursts_guess_string(struct sim_thread *self, uint32_t site, struct string_outcomes *guess);
