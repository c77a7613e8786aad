/* The prefetcher behind L2. It follows misses that move one way through memory in small steps,
 * however uneven and whichever instructions make them, as when a tree is walked in the order of its
 * allocation. Like the prefetchers of isa/models/outer_levels.h it fetches nothing, and only judges
 * whether a miss could have been foreseen.
 *
 * Runs in the runtime's slow paths. State must be zero-filled but for the reach. */
#pragma once

#include "isa/models/outer_levels.h"

#include <stdbool.h>

enum { STREAM_BITS = 5, SURE_LEAN = 3, MOST_LEAN = 6 };

struct streams {
    uint32_t reach; /* the longest step, in lines */
    /* A stream is kept under the page that it has got to. */
    struct miss_stream {
        uint32_t front; /* the furthest line so far */
        int32_t lean;   /* its steps up, less its steps down */
    } of_page[1 << STREAM_BITS];
};

ALWAYS_INLINE struct miss_stream *stream_at(struct streams *streams, uint32_t line) {
    return &streams->of_page[(line >> PAGE_LINE_BITS) * GOLDEN_RATIO_32 >> (32 - STREAM_BITS)];
}

/* Call this for each data miss of L2. Returns whether it was foreseen. */
ALWAYS_INLINE bool streams_follow(struct streams *streams, uint32_t line) {
    uint32_t reach = streams->reach;
    struct miss_stream *own = stream_at(streams, line), stream = *own;
    if (line - stream.front + reach > 2 * reach) {
        /* It may have come from the nearer of the neighbouring pages. */
        uint32_t half_page = 1 << (PAGE_LINE_BITS - 1);
        stream = *stream_at(streams, line & half_page ? line + half_page : line - half_page);
        if (line - stream.front + reach > 2 * reach) {
            *own = (struct miss_stream){line, 0};
            return false;
        }
    }
    int32_t direction = (int32_t)(line - stream.front) > 0 ? 1 : -1;
    int32_t lean = stream.lean * direction;
    /* A line that a sure stream has passed over has been fetched with the rest. */
    *own = lean <= -SURE_LEAN
               ? (struct miss_stream){stream.front, stream.lean + direction}
               : (struct miss_stream){line, stream.lean + (lean < MOST_LEAN) * direction};
    return lean >= SURE_LEAN || lean <= -SURE_LEAN;
}
