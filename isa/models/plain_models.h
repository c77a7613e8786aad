/* The caches and predictors that Valgrind's manual describes. They share nothing with simprof's own
 * models, and so can check them.
 *
 * Most branches find a counter that can go no further their way. Generated code checks for just
 * that, so the tables are laid out to be indexed with few instructions. For the first-level caches
 * it uses stamped_cache.h. */
#pragma once

#include "isa/models/stamped_cache.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A set holds the addresses of its lines, from the most recently used to the least. Sets lie at
 * least a line's size apart, so that an address needs only a mask to become a set's offset, and a
 * shift if the set is larger than a line. */
struct plain_cache {
    char *sets;
    uint64_t line_mask; /* the bits of an address that name its line */
    uint32_t set_mask;  /* and its set */
    uint32_t set_shift, ways, line_size;
};

/* Returns a cache that still needs plain_cache_size zeroed bytes for its sets. */
static inline struct plain_cache plain_cache_of(uint32_t size, uint32_t ways, uint32_t line_size) {
    struct plain_cache cache = {.line_mask = -(uint64_t)line_size,
                                .set_mask = size / ways - line_size,
                                .ways = ways,
                                .line_size = line_size};
    while ((uint64_t)line_size << cache.set_shift < ways * sizeof(uint64_t))
        cache.set_shift++;
    return cache;
}

static inline size_t plain_cache_size(const struct plain_cache *cache) {
    return ((size_t)cache->set_mask + cache->line_size) << cache->set_shift;
}

static inline size_t plain_set_offset(const struct plain_cache *cache, uint64_t address) {
    return (address & cache->set_mask) << cache->set_shift;
}

static inline bool plain_cache_misses_line(struct plain_cache *cache, uint64_t line) {
    uint64_t *set = (uint64_t *)(cache->sets + plain_set_offset(cache, line)), carried = set[0];
    if (carried == line)
        return false;
    set[0] = line;
    for (uint32_t way = 1; way < cache->ways; way++) {
        uint64_t displaced = set[way];
        set[way] = carried;
        if (displaced == line)
            return false;
        carried = displaced;
    }
    return true;
}

/* An access that straddles two lines uses both, and is one miss at most. */
static inline bool plain_cache_misses(struct plain_cache *cache, uint64_t address, unsigned size) {
    uint64_t first = address & cache->line_mask, last = (address + size - 1) & cache->line_mask;
    bool misses = plain_cache_misses_line(cache, first);
    return (last != first && plain_cache_misses_line(cache, last)) || misses;
}

enum {
    PLAIN_HISTORY_BITS = 7,
    PLAIN_BRANCH_BITS = 7,
    PLAIN_TARGETS = 512,
    PLAIN_SURELY_TAKEN = 3, /* the most that a counter holds; the upper half predicts taken */
};

/* All but the last-level cache. While a thread runs generated code it keeps copies of the clock and
 * the history, which it can reach with fewer instructions. */
struct plain_models {
    struct stamped_cache code, data;
    uint64_t clock;   /* of both caches */
    uint8_t history;  /* the latest directions, in all but the lowest bit */
    bool is_changing; /* one of several users is loading a line */
    uint32_t users;   /* threads that are not in a system call */
    _Alignas(64) uint8_t counters[1 << (PLAIN_HISTORY_BITS + PLAIN_BRANCH_BITS)];
    uint64_t targets[PLAIN_TARGETS];
};

/* What generated code finds in its thread. */
struct plain_view {
    struct plain_models *models;
    struct stamped_line *code_lines, *data_lines;
    uint64_t clock;
    uint8_t history;
};

static inline bool plain_models_are_shared(const struct plain_models *models) {
    return __atomic_load_n(&models->users, __ATOMIC_RELAXED) > 1;
}

/* A branch's counter is at this index plus the history. Two branches share a row, which lets the
 * history be a whole byte that needs no mask. */
static inline unsigned plain_counter_row(uint64_t branch) {
    unsigned bits = branch % (1 << PLAIN_BRANCH_BITS);
    return bits / 2 << (PLAIN_HISTORY_BITS + 1) | bits % 2;
}

static inline bool plain_mispredicts_direction(struct plain_models *models, uint64_t branch,
                                               bool taken) {
    uint8_t *counter = &models->counters[plain_counter_row(branch) + models->history],
            before = *counter;
    *counter = taken ? before + (before < PLAIN_SURELY_TAKEN) : before - (before > 0);
    models->history = (uint8_t)((models->history + taken) * 2);
    return (before > PLAIN_SURELY_TAKEN / 2) != taken;
}

static inline bool plain_mispredicts_target(struct plain_models *models, uint64_t branch,
                                            uint64_t target) {
    uint64_t *entry = &models->targets[branch % PLAIN_TARGETS], before = *entry;
    *entry = target;
    return before != target;
}
