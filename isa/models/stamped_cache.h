/* A cache with exact LRU in which any hit takes one compare and one store. It gives the same hits
 * and misses as a plain_cache of its shape, which is its definition.
 *
 * A plain_cache reorders a set for every hit on any but its newest line, and the host cannot
 * predict which hits those are. Here each line has a stamp instead, the time of its last use, and a
 * miss evicts the line with the oldest. Generated code finds a line in the filter, a table that is
 * indexed by the line's low bits. If two cached lines need the same place there, the older one
 * moves to its way's home, where only C looks.
 *
 * Threads may race on one of these. That can lose an update, but no index leaves its range. */
#pragma once

#include "isa/models/hints.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { STAMPED_FILTER_SIZE = 8192, STAMPED_USUAL_WAYS = 8 };

struct stamped_line {
    uint64_t address, stamp;
};

struct stamped_cache {
    struct stamped_line *lines; /* the filter, and then a home for each way of each set */
    uint32_t *places;           /* for each way of each set, the index of its line */
    uint32_t line_shift, set_mask, ways;
};

/* Returns a cache that still needs stamped_cache_place. */
static inline struct stamped_cache stamped_cache_of(uint32_t size, uint32_t ways,
                                                    uint32_t line_size) {
    return (struct stamped_cache){.line_shift = (uint32_t)__builtin_ctz(line_size),
                                  .set_mask = size / ways / line_size - 1,
                                  .ways = ways};
}

static inline size_t stamped_way_count(const struct stamped_cache *cache) {
    return ((size_t)cache->set_mask + 1) * cache->ways;
}

static inline size_t stamped_cache_size(const struct stamped_cache *cache) {
    return (STAMPED_FILTER_SIZE + stamped_way_count(cache)) * sizeof *cache->lines +
           stamped_way_count(cache) * sizeof *cache->places;
}

static inline uint64_t stamped_line_of(const struct stamped_cache *cache, uint64_t address) {
    return address >> cache->line_shift << cache->line_shift;
}

static inline uint32_t stamped_filter_index(const struct stamped_cache *cache, uint64_t address) {
    return (address >> cache->line_shift) % STAMPED_FILTER_SIZE;
}

/* A free place in the filter holds an address that does not belong there, so it never matches. */
static inline void stamped_vacate(struct stamped_line *place) {
    place->address = ~place->address;
}

/* Makes an empty cache in zeroed memory. As in Valgrind, an unused way holds the line at 0, so that
 * line never enters the filter. */
static inline void stamped_cache_place(struct stamped_cache *cache, void *memory) {
    cache->lines = memory;
    cache->places = (uint32_t *)(cache->lines + STAMPED_FILTER_SIZE + stamped_way_count(cache));
    cache->lines[0].address = UINT64_MAX;
    for (uint32_t way = 0; way < stamped_way_count(cache); way++)
        cache->places[way] = STAMPED_FILTER_SIZE + way;
}

static inline uint32_t stamped_first_way(const struct stamped_cache *cache, uint64_t line) {
    return (uint32_t)(line >> cache->line_shift & cache->set_mask) * cache->ways;
}

static inline void stamped_send_home(struct stamped_cache *cache, uint32_t index) {
    uint32_t first = stamped_first_way(cache, cache->lines[index].address);
    for (uint32_t way = first; way < first + cache->ways; way++) {
        if (cache->places[way] == index) {
            cache->places[way] = STAMPED_FILTER_SIZE + way;
            cache->lines[STAMPED_FILTER_SIZE + way] = cache->lines[index];
        }
    }
}

/* For a line that the filter does not have. Returns whether it is a miss. */
__attribute__((unused)) OUT_OF_LINE bool stamped_load(struct stamped_cache *cache, uint64_t line,
                                                      uint64_t now) {
    struct stamped_line *lines = cache->lines;
    uint32_t index = stamped_filter_index(cache, line);
    uint32_t first = stamped_first_way(cache, line), chosen = first;
    uint64_t oldest = UINT64_MAX;
    bool misses = true;
    for (uint32_t way = first, end = first + cache->ways; way < end; way++) {
        struct stamped_line held = lines[cache->places[way]];
        if (__builtin_expect(held.address == line, 0)) {
            chosen = way;
            misses = false;
            break;
        }
        chosen = held.stamp < oldest ? way : chosen;
        oldest = held.stamp < oldest ? held.stamp : oldest;
    }
    stamped_vacate(&lines[cache->places[chosen]]);
    if (!line)
        index = STAMPED_FILTER_SIZE + chosen;
    else if (stamped_filter_index(cache, lines[index].address) == index)
        stamped_send_home(cache, index);
    lines[index] = (struct stamped_line){line, now};
    cache->places[chosen] = index;
    return misses;
}

/* The short way through stamped_load for the usual case: a miss, in a cache of the usual ways, of a
 * line whose place in the filter is free. In any other it changes nothing and returns false. */
ALWAYS_INLINE bool stamped_load_quickly(struct stamped_cache *cache, uint64_t line, uint64_t now) {
    struct stamped_line *lines = cache->lines;
    uint32_t index = stamped_filter_index(cache, line);
    if (cache->ways != STAMPED_USUAL_WAYS || !line ||
        stamped_filter_index(cache, lines[index].address) == index)
        return false;
    uint32_t *places = cache->places + stamped_first_way(cache, line);
    uint64_t oldest = UINT64_MAX; /* a stamp, with its way in the low bits */
#pragma GCC unroll 8
    for (unsigned way = 0; way < STAMPED_USUAL_WAYS; way++) {
        const struct stamped_line *held = &lines[places[way]];
        uint64_t key = held->stamp * STAMPED_USUAL_WAYS + way;
        if (__builtin_expect(held->address == line, 0))
            return false;
        oldest = key < oldest ? key : oldest;
    }
    uint32_t *place = &places[oldest % STAMPED_USUAL_WAYS];
    stamped_vacate(&lines[*place]);
    lines[index] = (struct stamped_line){line, now};
    *place = index;
    return true;
}

ALWAYS_INLINE bool stamped_misses_line(struct stamped_cache *cache, uint64_t line, uint64_t now) {
    struct stamped_line *place = &cache->lines[stamped_filter_index(cache, line)];
    if (place->address != line)
        return stamped_load_quickly(cache, line, now) || stamped_load(cache, line, now);
    place->stamp = now;
    return false;
}

/* As plain_cache_misses. The clock counts the uses of lines. */
ALWAYS_INLINE bool stamped_cache_misses(struct stamped_cache *cache, uint64_t *clock,
                                        uint64_t address, unsigned size) {
    uint64_t line = stamped_line_of(cache, address),
             last = stamped_line_of(cache, address + size - 1);
    bool misses = last != line && stamped_misses_line(cache, line, ++*clock);
    return stamped_misses_line(cache, last, ++*clock) || misses;
}

/* Fills a cache with the lines of another of its shape, in the same order of use. */
static inline void stamped_cache_copy(struct stamped_cache *to, uint64_t *clock,
                                      const struct stamped_cache *from) {
    for (size_t first = 0; first < stamped_way_count(from); first += from->ways) {
        for (uint64_t copied = 0;;) {
            struct stamped_line next = {.stamp = UINT64_MAX};
            for (size_t way = first; way < first + from->ways; way++) {
                struct stamped_line held = from->lines[from->places[way]];
                next = held.stamp > copied && held.stamp < next.stamp ? held : next;
            }
            if (next.stamp == UINT64_MAX)
                break;
            stamped_misses_line(to, next.address, ++*clock);
            copied = next.stamp;
        }
    }
}
