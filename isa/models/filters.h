/* The models' state that generated code uses, and the filters in front of the branch predictors.
 *
 * Most accesses hit and most branches are predicted, so a full model would mostly find that nothing
 * happened. A filter is a table that says so with one compare, which generated code makes inline.
 * What follows a failed check is in l1_caches.h, directions.h and outer_levels.h, and the rest is
 * the tool's.
 *
 * A branch filter is indexed by the branch and the recent history. Its entry holds a verdict: a
 * short hash of what the predictor is sure will happen there. Generated code compares that with the
 * verdict for what did happen.
 *
 * Runs in the runtime, during translation and in the slow paths. */
#pragma once

#include "isa/hash.h"
#include "isa/models/directions.h"
#include "isa/models/l1_caches.h"
#include "isa/models/outer_levels.h"
#include "isa/models/plain_models.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    BRANCH_FILTER_BITS = 15,
    TARGET_FILTER_BITS = 13,
    /* An entry below this is no verdict but a pause, which the slow path counts down. */
    FILTER_PAUSES = 32,
};

_Static_assert((int)LONG_PAUSE < (int)FILTER_PAUSES, "a pause must not look like a verdict");

struct filters {
    struct l1_cache data;
    /* An entry holds branch_verdict() while the predictor is sure of that direction after that
     * history. */
    uint8_t branches[1 << BRANCH_FILTER_BITS];
    uint16_t targets[1 << TARGET_FILTER_BITS]; /* likewise, target_verdict() */
    struct directions directions;
    struct outer_levels outer;
    struct code_lines code;
    uint64_t history;        /* the path of taken branches, two bits each */
    struct plain_view plain; /* used in place of all the above, where a plan has plain_probes */
};

/* Taken conditional branches and indirect branches extend the path; direct jumps, direct calls and
 * returns add nothing that those do not already imply. */
static inline int32_t history_step(uint64_t branch, uint64_t target) {
    return (int32_t)(address_hash(branch ^ target << 17) >> 25);
}

static inline uint64_t history_after(uint64_t history, uint64_t branch, uint64_t target) {
    return history * 4 + (uint64_t)history_step(branch, target);
}

/* The low 24 bits of the history, as it was before the branch, select an entry. */
static inline uint32_t filter_multiplier(uint64_t branch) {
    return (address_hash(branch) | 1) << 8;
}

static inline uint32_t filter_index(uint64_t history, uint64_t branch, unsigned bits) {
    return (uint32_t)history * filter_multiplier(branch) >> (32 - bits);
}

/* Verdicts are never below FILTER_PAUSES. */
static inline uint8_t branch_verdict(uint64_t branch, bool taken) {
    return (uint8_t)((((address_hash(branch) >> 8 & 0xffff) * 112 >> 16) << 1) + FILTER_PAUSES +
                     taken);
}

/* The hash of a branch's address that the predictors combine with a history. */
static inline uint64_t branch_key(uint64_t branch) {
    return branch * UINT64_C(0xd6e8feb86659fd93) * GOLDEN_RATIO_64;
}

static inline uint16_t target_verdict(uint64_t target) {
    return (uint16_t)(address_hash(target) >> 16 | FILTER_PAUSES);
}
