/* The rows of a report: a profile's costs, summed by function, line, thread and so on. */
#pragma once

#include "reports/analysis/call_graph.h"
#include "reports/analysis/names.h"

#define GROUPINGS(X)              \
    X(FUNCTION, "function")       \
    X(OBJECT, "object")           \
    X(FILE, "file")               \
    X(LINE, "line")               \
    X(BLOCK, "block")             \
    X(INSTRUCTION, "instruction") \
    X(THREAD, "thread")           \
    X(PROCESS, "process")         \
    X(SYSTEM_CALL, "syscall")

#define GROUPING_ENUMERATOR(id, name) BY_##id,
enum grouping { GROUPINGS(GROUPING_ENUMERATOR) GROUPING_COUNT };
#undef GROUPING_ENUMERATOR

extern const char *const GROUPING_NAMES[GROUPING_COUNT + 1]; /* ending in NULL */

/* A profile with its chosen metrics and its call graph, from which every report starts. */
struct analysis {
    const struct profile *profile;
    struct metrics metrics;
    struct call_graph graph;
    /* By function, how well its names in the linker match what the user typed; or NULL. */
    enum name_match *other_matches;
};

/* One row of a report. It may sum many positions; a field in which they differ is taken from the
 * costliest of them. */
struct hot_spot {
    uint32_t function;
    struct profile_position position; /* a block's first */
    struct profile_subtotal owner;    /* the process, thread or system call */
    uint64_t *self, *inclusive;       /* for each metric */
    uint64_t largest_cost;
    uint64_t calls;             /* into a function; out of a line, block or instruction */
    uint64_t executions;        /* of an instruction or block, where the profile counts Ir */
    uint32_t instruction_count; /* of a block */
    bool is_approximate;        /* recursion blurs the inclusive cost */
    bool is_shared;             /* by several functions */
};

struct hot_spots {
    enum grouping grouping;
    ARRAY(struct hot_spot) rows;
    ARRAY(uint64_t) costs;
};

struct hot_spot_filter {
    const char *function, *object, *file; /* see name_passes_filter */
    const bool *functions;                /* if not NULL, which ones to keep, by index */
    bool keeps_functions_apart;           /* a line that several share gets a row for each */
};

/* Whether rows of this kind can come from subtotals, which know nothing of functions. */
static inline bool grouping_has_subtotals(enum grouping grouping) {
    return grouping == BY_THREAD || grouping == BY_PROCESS || grouping == BY_SYSTEM_CALL;
}

static inline bool filter_is_empty(const struct hot_spot_filter *filter) {
    return !filter->function && !filter->object && !filter->file && !filter->functions;
}

/* Gives the rows in no order. Blocks need the machine code: the caller folds them from rows of
 * BY_INSTRUCTION. */
void hot_spots_collect(struct hot_spots *spots, const struct analysis *analysis,
                       enum grouping grouping, const struct hot_spot_filter *filter);

void hot_spots_sort_by_cost(struct hot_spots *spots, const struct analysis *analysis,
                            bool inclusive);
/* Sorts by object and address or, if the rows are lines, by file and line. */
void hot_spots_sort_by_position(struct hot_spots *spots, const struct analysis *analysis);
void hot_spots_free(struct hot_spots *spots);

/* Caps the inclusive cost of a row of code at the cost of its function and of the whole run. */
void hot_spot_limit(struct hot_spot *row, const struct analysis *analysis);

/* Returns the caller or callee of an edge, as a row with the edge's count and costs and no self
 * costs. */
struct hot_spot call_edge_row(const struct analysis *analysis, const struct call_edge *edge,
                              bool caller);

static inline const struct profile_function *hot_spot_function(const struct analysis *analysis,
                                                               const struct hot_spot *row) {
    return &analysis->profile->functions.items[row->function];
}
