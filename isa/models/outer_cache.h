/* The second-level cache, with exact LRU replacement. Zero-filled sets are empty.
 *
 * It runs in the runtime's slow paths, which must leave the guest's vector registers alone. So each
 * tag is split: the low bytes of eight ways are compared at once in an ordinary register, and the
 * high part is checked only where those match. */
#pragma once

#include "isa/models/lru_order.h"

#include <stdbool.h>
#include <stdint.h>

enum { OUTER_MAX_WAYS = 16 };

struct outer_set {
    _Alignas(64) union {
        uint8_t of_way[OUTER_MAX_WAYS]; /* the low byte of each tag */
        uint64_t words[2];
    } low_tags;
    uint16_t high_tags[OUTER_MAX_WAYS]; /* a hash of the rest of each tag; 0 for an empty way */
    uint64_t order;                     /* see order_after_hit; XORed with FIRST_ORDER */
};

struct outer_shape {
    uint32_t set_mask, tag_shift;
    uint32_t oldest_shift; /* of the last way's nibble */
};

/* The top bit of each byte that equals the given one. Bytes above a match may be flagged too. */
static inline uint64_t outer_matches(uint64_t word, uint8_t byte) {
    const uint64_t ones = UINT64_C(0x0101010101010101);
    uint64_t difference = word ^ ones * byte;
    return (difference - ones) & ~difference & ones << 7;
}

/* Uses a line, loading it if need be. Returns whether it was there. Real caches see physical
 * addresses, so the set depends on the line's place in its page and on the page's frame. */
ALWAYS_INLINE bool outer_touch(struct outer_set *sets, const struct outer_shape *shape,
                               uint64_t line, unsigned frame) {
    struct outer_set *set = &sets[(frame * 64 + line % 64) & shape->set_mask];
    uint64_t upper = line >> shape->tag_shift;
    uint8_t low_tag = (uint8_t)upper;
    uint16_t high_tag = (uint16_t)((upper >> 8) + (upper >> 23) * 0x2f1b) | 0x8000;

    uint64_t candidates = outer_matches(set->low_tags.words[0], low_tag) >> 7 |
                          outer_matches(set->low_tags.words[1], low_tag) >> 6;
    for (; candidates; candidates &= candidates - 1) {
        unsigned bit = (unsigned)__builtin_ctzll(candidates);
        unsigned way = bit >> 3 | (bit & 1) << 3;
        if (set->high_tags[way] == high_tag && set->low_tags.of_way[way] == low_tag) {
            set->order = order_after_hit(set->order ^ FIRST_ORDER, way) ^ FIRST_ORDER;
            return true;
        }
    }
    uint64_t order = set->order ^ FIRST_ORDER, oldest = order >> shape->oldest_shift & 15;
    set->low_tags.of_way[oldest] = low_tag;
    set->high_tags[oldest] = high_tag;
    set->order = (order << 4 | oldest) ^ FIRST_ORDER;
    return false;
}
