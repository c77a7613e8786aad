/* The caches and predictors that Valgrind's manual describes. As there, one of each serves all
 * threads. They share nothing with the models in tools/model, and so can check them. */
#pragma once

#include "tools/protocol/settings.h"
#include "vm/base/system.h"

#include <sys/mman.h>

struct plain_cache {
    uint64_t *lines; /* each set from the most recently used to the least */
    uint64_t set_mask;
    uint32_t ways, line_bits;
};

static inline size_t plain_cache_size(const struct plain_cache *cache) {
    return (cache->set_mask + 1) * cache->ways * sizeof *cache->lines;
}

static inline bool plain_cache_init(struct plain_cache *cache, struct valgrind_cache shape) {
    *cache = (struct plain_cache){.set_mask = shape.size / shape.line_size / shape.ways - 1,
                                  .ways = shape.ways,
                                  .line_bits = __builtin_ctz(shape.line_size)};
    cache->lines = system_reserve(plain_cache_size(cache), PROT_READ | PROT_WRITE);
    return cache->lines;
}

static inline bool plain_cache_misses_line(struct plain_cache *cache, uint64_t line) {
    uint64_t *set = cache->lines + (line & cache->set_mask) * cache->ways, carried = set[0];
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
    uint64_t first = address >> cache->line_bits, last = (address + size - 1) >> cache->line_bits;
    bool misses = plain_cache_misses_line(cache, first);
    return (last != first && plain_cache_misses_line(cache, last)) || misses;
}

enum { HISTORY_BITS = 7, BRANCH_ADDRESS_BITS = 7, TARGET_ENTRIES = 512 };

struct plain_predictors {
    uint32_t history;
    uint8_t counters[1 << HISTORY_BITS][1 << BRANCH_ADDRESS_BITS];
    uint64_t targets[TARGET_ENTRIES];
};

static inline bool mispredicts_direction(struct plain_predictors *predictors, uint64_t branch,
                                         bool taken) {
    uint8_t *counter = &predictors->counters[predictors->history % (1 << HISTORY_BITS)]
                                            [branch % (1 << BRANCH_ADDRESS_BITS)],
            before = *counter;
    *counter = taken ? before + (before < 3) : before - (before > 0);
    predictors->history = predictors->history << 1 | taken;
    return (before >= 2) != taken;
}

static inline bool mispredicts_target(struct plain_predictors *predictors, uint64_t branch,
                                      uint64_t target) {
    uint64_t *entry = &predictors->targets[branch % TARGET_ENTRIES], before = *entry;
    *entry = target;
    return before != target;
}
