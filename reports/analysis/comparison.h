/* Two profiles side by side, with their functions matched across a rebuild.
 *
 * Addresses are ignored, and so are the endings that compilers give to copies of a function. An
 * inlined function is a copy too, and keeps its mark only if neither side has a real one.
 * Functions match by name, object and file; those left over match by ever less of the paths, but
 * only where that singles out one function on each side. */
#pragma once

#include "reports/analysis/hot_spots.h"

enum side { OLD, NEW, SIDES };

/* How a function was used in one run. */
struct usage {
    uint32_t function;      /* its copy with the highest self cost */
    uint64_t outer_calls;   /* without recursive ones, and those between its copies */
    bool has_inlined_calls; /* which nothing counts */
    bool is_approximate;    /* of its inclusive cost */
};

struct change {
    const char *name, *object, *file;
    bool is_in[SIDES];
    bool is_real[SIDES];    /* it is there, and not only inlined */
    uint64_t *costs[SIDES]; /* for each metric; zeros where the function is not */
    uint64_t calls[SIDES];
    struct usage usage[SIDES]; /* only in a complete comparison */
};

struct comparison {
    const struct analysis *sides[SIDES]; /* with the same metrics */
    bool inclusive;
    bool is_complete;             /* the changes include the functions that did not change */
    ARRAY(struct change) changes; /* those that changed, the largest change first */

    struct string_pool strings;
    uint64_t *costs;
};

/* Fills in the changes; the caller has set the fields before them. */
void comparison_build(struct comparison *comparison, const struct hot_spot_filter *filter);
void comparison_free(struct comparison *comparison);

static inline uint64_t cost_distance(uint64_t old, uint64_t new) {
    return new > old ? new - old : old - new;
}
