/* The models of the first-level data and instruction caches, in plain C. This is their definition:
 * generated code checks for a hit inline and has routines for a miss, and tests hold both to it.
 *
 * Runs in the runtime, on the probe stack or in the dispatcher. */
#pragma once

#include "isa/models/lru_order.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    LINE_SHIFT = 6,
    L1_MAX_SETS = 256,
    L1_MAX_WAYS = 16,
    L1_FILTER_SIZE = 1 << 14,
    L1_OLD_LINE = 0x5d400400, /* see struct l1_cache */
    L1_WAY_SHIFT = 6,
};

/* The first-level data cache. A tag is the low half of a line number.
 *
 * Replacement is LRU, except that using a line in the newer half of its set does not move it. Exact
 * LRU would take several times as many slow paths. The lines of the newer halves have their tags in
 * `filter`, so that one compare settles a hit on them. When a line drops into the older half, its
 * filter entry is XORed with L1_OLD_LINE and with its way. The inline compare then fails, but the
 * slow path can read the way from the entry and need not search the set. */
struct l1_cache {
    _Alignas(64) uint32_t filter[L1_FILTER_SIZE];
    uint32_t tags[L1_MAX_SETS][L1_MAX_WAYS];
    uint64_t orders[L1_MAX_SETS]; /* see order_after_hit */
    uint32_t set_mask, way_count;
    uint32_t first_old_shift, oldest_shift; /* where those two ways are in an order, in bits */
};

/* The first-level instruction cache. The address of a fetch is known during translation, so each
 * line has a byte of its own in `states`, shared only with lines 128 MiB away. One instruction sets
 * LINE_USED in that byte and tests LINE_PRESENT. Replacement is LRU, except that the order of uses
 * between two misses in one set is not known. */
enum { LINE_PRESENT = 0x80, LINE_USED = 1, CODE_LINES = 1 << 21 };

struct code_lines {
    struct code_set {
        /* For each of the last eight misses, 16 bits that say which ways were used before it. */
        _Alignas(16) uint64_t uses[2];
        uint32_t places[L1_MAX_WAYS]; /* the index in `states` of each way's line */
    } sets[L1_MAX_SETS];
    uint32_t set_mask, way_count;
    _Alignas(64) uint8_t states[CODE_LINES + 1]; /* empty ways point to the first */
};

static inline uint32_t code_place(uint64_t line) {
    return 1 + line % CODE_LINES;
}

static inline bool code_is_present(struct code_lines *code, uint64_t line) {
    return (code->states[code_place(line)] |= LINE_USED) & LINE_PRESENT;
}

/* Returns a bit for each way that has been used since the last call. */
ALWAYS_INLINE size_t code_take_uses(const struct code_set *set, uint8_t *states, size_t way_count) {
    size_t sum = 0;
    states[0] = LINE_PRESENT;
#pragma GCC unroll 8
    for (size_t way = way_count; way--;) {
        size_t place = set->places[way];
        sum = 2 * sum + states[place];
        states[place] = LINE_PRESENT;
    }
    return sum - (((size_t)LINE_PRESENT << way_count) - LINE_PRESENT);
}

/* Finds the least recently used of these ways. Going back one miss at a time, it drops the ways
 * that were used then, unless that would leave none. */
ALWAYS_INLINE size_t code_least_used(size_t ways, uint64_t uses) {
    uint64_t idle = ~uses;
#pragma GCC unroll 4
    for (unsigned miss = 0; miss < 4; miss++, idle >>= L1_MAX_WAYS)
        ways = ways & idle ? ways & idle : ways;
    return ways;
}

ALWAYS_INLINE void code_replace(struct code_lines *code, uint64_t line, size_t way_count) {
    struct code_set *set = &code->sets[line & code->set_mask];
    uint64_t recent = set->uses[0] << L1_MAX_WAYS | code_take_uses(set, code->states, way_count);
    uint64_t older = set->uses[1] << L1_MAX_WAYS | set->uses[0] >> (64 - L1_MAX_WAYS);
    size_t ways = code_least_used(code_least_used((1U << way_count) - 1, recent), older);
    size_t way = (unsigned)__builtin_ctzll(ways);
    uint64_t others = ~(UINT64_C(0x0001000100010001) << way);
    set->uses[0] = recent & others;
    set->uses[1] = older & others;
    code->states[set->places[way]] = 0;
    set->places[way] = code_place(line);
    code->states[code_place(line)] = LINE_PRESENT | LINE_USED;
}

ALWAYS_INLINE void code_load(struct code_lines *code, uint64_t line) {
    enum { USUAL_WAYS = 8 };
    if (USUALLY(code->way_count == USUAL_WAYS))
        code_replace(code, line, USUAL_WAYS);
    else
        code_replace(code, line, code->way_count);
}

static inline bool l1_is_filtered(const struct l1_cache *cache, uint64_t line) {
    return cache->filter[line % L1_FILTER_SIZE] == (uint32_t)line;
}

ALWAYS_INLINE void l1_reorder(struct l1_cache *cache, size_t set, uint64_t order) {
    uint32_t demoted = order >> cache->first_old_shift & 15, tag = cache->tags[set][demoted];
    cache->orders[set] = order;
    cache->filter[tag % L1_FILTER_SIZE] = tag ^ L1_OLD_LINE ^ demoted << L1_WAY_SHIFT;
}

/* Uses a line that the filter does not list, loading it if need be. Returns whether it was there.
 */
ALWAYS_INLINE bool l1_search(struct l1_cache *cache, uint32_t tag) {
    size_t set = tag & cache->set_mask;
    uint32_t *tags = cache->tags[set];
#pragma GCC unroll 16
    for (unsigned way = 0; way < L1_MAX_WAYS; way++) {
        if (way >= 8 && way % 4 == 0 && way >= cache->way_count)
            break;
        if (SELDOM(tags[way] == tag)) {
            l1_reorder(cache, set, order_after_hit(cache->orders[set], way));
            cache->filter[tag % L1_FILTER_SIZE] = tag;
            return true;
        }
    }
    uint64_t order = cache->orders[set], oldest = order >> cache->oldest_shift & 15;
    l1_reorder(cache, set, order << 4 | oldest);
    cache->filter[tags[oldest] % L1_FILTER_SIZE] = 0;
    cache->filter[tag % L1_FILTER_SIZE] = tags[oldest] = tag;
    return false;
}
