/* The kernel zeroes a new page as the program first writes to it, which leaves all of the page's
 * lines in the core's caches. They still count as misses, as in callgrind, but are not waited for.
 * This keeps the latest such pages, about as many as L2 holds.
 *
 * Runs in the runtime's slow paths. State must be zero-filled. */
#pragma once

#include "isa/models/outer_levels.h"

#include <stdbool.h>

enum { ZEROED_BITS = 8 };

struct zeroed_pages {
    struct zeroed_page {
        uint32_t number;
        uint32_t l2_fills; /* at the time */
    } pages[1 << ZEROED_BITS];
};

ALWAYS_INLINE struct zeroed_page *zeroed_place(struct zeroed_pages *zeroed, uint32_t number) {
    return &zeroed->pages[number * GOLDEN_RATIO_32 >> (32 - ZEROED_BITS)];
}

ALWAYS_INLINE void zeroed_pages_add(struct zeroed_pages *zeroed, uint64_t line, uint32_t l2_fills) {
    uint32_t number = (uint32_t)(line >> PAGE_LINE_BITS);
    *zeroed_place(zeroed, number) = (struct zeroed_page){number, l2_fills};
}

/* Whether the line's page was zeroed within the last `most_fills` fills of L2. */
ALWAYS_INLINE bool zeroed_pages_hold(struct zeroed_pages *zeroed, uint64_t line, uint32_t l2_fills,
                                     uint32_t most_fills) {
    uint32_t number = (uint32_t)(line >> PAGE_LINE_BITS);
    const struct zeroed_page *page = zeroed_place(zeroed, number);
    return (page->number == number) & (l2_fills - page->l2_fills < most_fills);
}
