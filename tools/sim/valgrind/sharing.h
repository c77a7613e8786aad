/* Decides which set of Valgrind's models a thread uses.
 *
 * Valgrind runs one thread at a time, for a long turn, through one set. Here too all threads use
 * one set, so that a thread finds what another has left. But threads that work side by side for
 * long would evict each other's lines far more than in Valgrind, and fight over the host's cache.
 * Those move to copies of the set, and bring the contents back afterwards. A thread that waits,
 * whether in the kernel or in a loop with a pause instruction, does not count as working. */
#pragma once

#include "tools/sim/valgrind/models.h"

/* Before any block runs: gives the thread a view of the models that it is to use. */
void sharing_enter_code(struct sim_thread *self);
void sharing_after_pause(struct sim_thread *self);
void sharing_before_syscall(struct sim_thread *self);
void sharing_end_thread(struct sim_thread *self);

/* Whether an access misses a first-level cache. The level is VALGRIND_I1 or VALGRIND_D1. It may run
 * on the probe stack. */
bool sharing_misses_first_level(struct sim_thread *self, unsigned level, uint64_t address,
                                unsigned size);

/* Brings the thread's copy of the clock and its models' clock to the same time. If another thread
 * has moved theirs, that thread's copy may since have run ahead, so this allows for that. */
static inline void sharing_keep_time(struct sim_thread *self) {
    enum { LEAD = 1 << 16 };
    struct plain_view *view = &self->vm->cpu.filters.plain;
    uint64_t *clock = &view->models->clock, theirs = __atomic_load_n(clock, __ATOMIC_RELAXED);
    self->sharing.uses += view->clock - self->sharing.published;
    bool is_shared = plain_models_are_shared(view->models);
    do {
        if (theirs != self->sharing.published)
            view->clock = greater(view->clock, theirs + LEAD);
    } while (is_shared && !__atomic_compare_exchange_n(clock, &theirs, view->clock, false,
                                                       __ATOMIC_RELAXED, __ATOMIC_RELAXED));
    if (!is_shared)
        __atomic_store_n(clock, view->clock, __ATOMIC_RELAXED);
    self->sharing.published = view->clock;
}
