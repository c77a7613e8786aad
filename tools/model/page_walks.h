/* What a miss of both TLBs leads to: nothing if the page is part of a huge one, and otherwise a
 * walk of the page tables, which is cold if those have left the core's caches.
 *
 * One line of a page table maps eight pages. It goes cold as other lines enter L2 after its last
 * use. As in l3_contention.h, a sample of the lines gives a moving average of the share of walks
 * that are cold, and that share of all walks is marked so.
 *
 * Runs in the runtime's slow paths. State must be zero-filled but for cold_age. */
#pragma once

#include "isa/hash.h"
#include "isa/models/outer_levels.h"
#include "tools/model/l3_contention.h"

enum { TABLE_LINE_BITS = PAGE_LINE_BITS + 3, UNNOTED_TABLE_BITS = 4, TABLE_USE_BITS = 11 };
enum { COLD_SHARE_INERTIA = 16 };
enum { HUGE_LINE_BITS = 15, HUGE_PAGE_SIZE = 64 << HUGE_LINE_BITS, HUGE_PLACE_BITS = 16 };

/* The huge pages of a process. Pages that lie far apart may share a place, and the later wins.
 * Threads use this without a lock: a race can only misjudge a page. */
struct huge_pages {
    bool has_any;
    uint16_t tags[1 << HUGE_PLACE_BITS]; /* 0 for none */
};

static inline uint16_t huge_page_tag(uint64_t number) {
    return (uint16_t)((number >> HUGE_PLACE_BITS) + 1);
}

static inline uint16_t *huge_page_place(struct huge_pages *huge, uint64_t number) {
    return &huge->tags[(uint16_t)(number + address_hash(number >> HUGE_PLACE_BITS))];
}

static inline bool is_in_huge_page(struct huge_pages *huge, uint64_t line) {
    uint64_t number = line >> HUGE_LINE_BITS;
    return huge->has_any && *huge_page_place(huge, number) == huge_page_tag(number);
}

struct page_walks {
    uint32_t l2_fills; /* for the caller to count */
    uint32_t cold_age;
    int32_t cold_share;
    uint32_t remainder;
    uint32_t last_uses[1 << TABLE_USE_BITS]; /* l2_fills at the time, made odd; 0 for never */
};

/* The fills of L2 after which a line of a page table is as likely cold as not. That is short of
 * L2's capacity, because each walk brings in lines too, and the core's other thread may be busy. */
static inline uint32_t page_walks_cold_age(const struct cpu_model *cpu) {
    return cpu->l2.size / 64 / 2;
}

/* That chance rises linearly from none at half the cold age to WHOLE_SHARE at one and a half. */
static inline int32_t page_walks_share_cold(uint32_t age, uint32_t cold_age) {
    int64_t share = (int64_t)age * WHOLE_SHARE / cold_age - WHOLE_SHARE / 2;
    return share < 0 ? 0 : share > WHOLE_SHARE ? WHOLE_SHARE : (int32_t)share;
}

/* Call this for each walk. A line of a page table that has had no use yet was only just written by
 * the kernel, unless its earlier uses may have gone unseen. */
static inline bool page_walk_is_cold(struct page_walks *walks, uint64_t line, bool may_be_unseen) {
    uint64_t hash = (line >> TABLE_LINE_BITS) * GOLDEN_RATIO_64;
    if (SELDOM(!(hash >> (64 - UNNOTED_TABLE_BITS)))) {
        uint32_t *last_use = &walks->last_uses[hash >> (64 - UNNOTED_TABLE_BITS - TABLE_USE_BITS)];
        uint32_t now = walks->l2_fills | 1;
        int32_t cold = *last_use ? page_walks_share_cold(now - *last_use, walks->cold_age)
                                 : may_be_unseen * WHOLE_SHARE;
        walks->cold_share += (cold - walks->cold_share) / COLD_SHARE_INERTIA;
        *last_use = now;
    }
    uint32_t sum = walks->remainder + (uint32_t)walks->cold_share;
    walks->remainder = sum % WHOLE_SHARE;
    return sum >= WHOLE_SHARE;
}
