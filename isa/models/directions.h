/* The predictor of conditional branches behind the inline filter. A table that is indexed by
 * address alone is overruled by tagged tables that are indexed by ever longer paths (histories of
 * taken branches), as in Seznec's TAGE. This is its definition; generated code has a routine that
 * does the same.
 *
 * The tables never see a branch that passes the filter. If a filter entry came back at once after
 * being wrong, they would learn from the exceptions alone, and would seem to predict them. So such
 * an entry is paused: it stays off until the tables have been right a number of times.
 *
 * Runs in the runtime, on the probe stack or in the dispatcher. */
#pragma once

#include "isa/hash.h"
#include "isa/models/hints.h"

#include <stdint.h>

enum { TAGGED_TABLES = 3, LONGEST_TABLE = TAGGED_TABLES - 1, DIRECTION_MAX_BITS = 14 };

/* The longest path is 20 branches longer than the filter's, and the long pause must outlast
 * those. */
enum { SHORT_PAUSE = 1, LONG_PAUSE = 26 };

/* An entry is a tag, a bit that protects it from eviction, and a counter from 0 to 7. The counter
 * is stored with WEAKLY_TAKEN flipped, so that zero-filled entries are undecided. */
enum { COUNTER_MAX = 7, WEAKLY_TAKEN = 4, SURE = 5, USEFUL = 8, DIRECTION_TAG = 0xfff0 };

struct directions {
    _Alignas(64) uint64_t paths[TAGGED_TABLES]; /* the bits of history that each table uses */
    uint8_t steps[COUNTER_MAX + 1]; /* for each belief, the XOR mask that adds one to it */
    uint32_t slot_mask;
    /* The table by address comes first. */
    uint16_t entries[(1 + TAGGED_TABLES) << DIRECTION_MAX_BITS];
};

/* The rest must be zero-filled. A taken branch adds two bits to a path, and a filter uses 24. */
static inline void directions_init(struct directions *directions, uint32_t slot_mask) {
    directions->paths[0] = (1U << 12) - 1;
    directions->paths[1] = (1U << 28) - 1;
    directions->paths[2] = UINT64_MAX;
    for (unsigned belief = 0; belief < COUNTER_MAX; belief++)
        directions->steps[belief] = (uint8_t)(belief ^ (belief + 1));
    directions->slot_mask = slot_mask;
}

static inline uint64_t path_hash(uint64_t path, uint64_t key) {
    return path * GOLDEN_RATIO_64 + key;
}

static inline size_t path_slot(uint64_t hash, uint32_t mask) {
    return hash >> 48 & mask;
}

static inline uint16_t path_tag(uint64_t hash) {
    return (uint16_t)(hash >> 32);
}

/* A filter entry holds either a verdict or a pause, which counts the right predictions that are
 * still needed before it may hold a verdict again. These two return its next value. */
ALWAYS_INLINE unsigned filter_after_right(unsigned entry, unsigned verdict, bool sure) {
    return choose(entry - 1 < LONG_PAUSE, entry - 1, choose(sure, verdict, entry));
}

ALWAYS_INLINE unsigned filter_after_wrong(unsigned entry, unsigned pause) {
    return choose(entry - pause <= LONG_PAUSE - pause, entry, pause);
}

static inline size_t direction_slot(const struct directions *directions, uint64_t hash,
                                    size_t table) {
    return path_slot(hash, directions->slot_mask) + ((1 + table) << DIRECTION_MAX_BITS);
}

/* A belief is an entry's counter as seen from the way that the branch went: 7 is sure of that way,
 * and 0 is sure of the other. */
static inline unsigned direction_belief(unsigned entry, unsigned verdict) {
    return (entry ^ (WEAKLY_TAKEN - 1 + (verdict & 1))) & COUNTER_MAX;
}

static inline void direction_allocate(struct directions *directions, size_t table, uint64_t history,
                                      uint64_t key, unsigned verdict) {
    uint64_t hash = path_hash(history & directions->paths[table], key);
    uint16_t *victim = &directions->entries[direction_slot(directions, hash, table)];
    unsigned fresh = (path_tag(hash) & DIRECTION_TAG) | direction_belief(WEAKLY_TAKEN, verdict);
    *victim = (uint16_t)choose(*victim & USEFUL, *victim & ~USEFUL, fresh);
}

/* Learns of a branch whose filter entry does not hold its verdict. Returns whether it was
 * mispredicted. */
static inline bool directions_learn(struct directions *directions, uint64_t history, uint64_t key,
                                    uint8_t *filter, unsigned verdict) {
    uint16_t *entries = directions->entries;
    size_t by_address = path_slot(key, directions->slot_mask), slot = by_address;
#pragma GCC unroll 4
    for (unsigned table = 0; table < TAGGED_TABLES; table++) {
        uint64_t hash = path_hash(history & directions->paths[table], key);
        size_t tagged = direction_slot(directions, hash, table);
        slot = choose(!((entries[tagged] ^ path_tag(hash)) & DIRECTION_TAG), tagged, slot);
    }
    unsigned belief = direction_belief(entries[slot], verdict);
    unsigned trained = entries[slot] ^ directions->steps[belief];
    bool overruled = *filter == (verdict ^ 1);
    if (belief >= WEAKLY_TAKEN && !overruled) {
        bool was_needed = direction_belief(entries[by_address], verdict) < WEAKLY_TAKEN;
        entries[slot] = (uint16_t)(trained | was_needed * USEFUL);
        *filter = (uint8_t)filter_after_right(*filter, verdict, belief >= SURE);
        return false;
    }

    /* The first table with a longer path than the one that predicts. */
    size_t longer = slot >> DIRECTION_MAX_BITS;
    if (overruled && longer > LONGEST_TABLE) {
        /* The filter was wrong and the longest table predicts. If that was sure of the wrong way
         * too, as at the end of a long loop, then no path foretells the exception, and there is
         * nothing to learn. */
        entries[slot] = (uint16_t)((belief ? trained : entries[slot]) | USEFUL);
        *filter = belief ? LONG_PAUSE : SHORT_PAUSE;
        return belief < WEAKLY_TAKEN;
    }
    entries[slot] = (uint16_t)(trained & ~USEFUL);
    *filter = (uint8_t)filter_after_wrong(*filter, SHORT_PAUSE);
    /* The filter acts as a table with a fairly long path, so if it was wrong, only the longest
     * table can do better. */
    if (longer <= LONGEST_TABLE)
        direction_allocate(directions, overruled ? LONGEST_TABLE : longer, history, key, verdict);
    return true;
}
