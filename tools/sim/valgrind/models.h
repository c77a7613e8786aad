/* Keeps Valgrind's models: the last-level cache, the set of first-level caches and predictors that
 * threads share, and spare sets. sharing.h says who uses which. */
#pragma once

#include "tools/sim/sim.h"

extern struct plain_cache valgrind_last_level;

/* Returns false without memory. */
bool valgrind_init(void);
void valgrind_empty_caches(void);
struct plain_models *valgrind_shared_models(void);

/* All sets have the same shapes. */
static inline const struct plain_models *valgrind_shapes(void) {
    return valgrind_shared_models();
}

/* Returns NULL if there is none. */
struct plain_models *valgrind_take_spare(void);
void valgrind_give_back(struct plain_models *spare);
/* In a forked child, whose other threads are gone. It keeps the set that its one thread uses. */
void valgrind_reclaim_models(const struct plain_models *kept);
void valgrind_copy_models(struct plain_models *to, struct plain_models *from);

/* Whether an access misses a first-level cache. The level is VALGRIND_I1 or VALGRIND_D1. */
bool valgrind_misses_first_level(struct plain_view *view, unsigned level, uint64_t address,
                                 unsigned size);

/* What the predictors know a branch by: its address, without the low bits that are always zero. */
static inline uint64_t models_place_of(uint64_t branch) {
    return branch / ISA_INSTRUCTION_ALIGNMENT;
}
