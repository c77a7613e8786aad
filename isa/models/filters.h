/* The part of the cache and branch models that generated code runs, and its definition in plain C.
 * Each inline check answers "did nothing happen?". What follows a failed one is in directions.h and
 * outer_levels.h, and the rest is the tool's. */
#pragma once

#include "isa/hash.h"
#include "isa/models/directions.h"
#include "isa/models/l1_caches.h"
#include "isa/models/outer_levels.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    BRANCH_FILTER_BITS = 15,
    TARGET_FILTER_BITS = 13,
    FILTER_PAUSES = 32, /* entries below this are the slow path's own */
};

_Static_assert((int)LONG_PAUSE < (int)FILTER_PAUSES, "a pause must not look like a verdict");

struct filters {
    struct l1_cache data;
    /* An entry holds branch_verdict() while the predictor is sure of it in that context. */
    uint8_t branches[1 << BRANCH_FILTER_BITS];
    uint16_t targets[1 << TARGET_FILTER_BITS]; /* likewise, target_verdict() */
    struct directions directions;
    struct outer_levels outer;
    struct code_lines code;
    uint64_t history; /* the path of taken branches, two bits each */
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

/* What the slow path hashes a history with. */
static inline uint64_t branch_key(uint64_t branch) {
    return branch * UINT64_C(0xd6e8feb86659fd93) * GOLDEN_RATIO_64;
}

static inline uint16_t target_verdict(uint64_t target) {
    return (uint16_t)(address_hash(target) >> 16 | FILTER_PAUSES);
}
