/* Chooses the calls without which a call graph has no cycle but the program's own recursion.
 *
 * An interpreter, a dynamic linker or a library with callbacks joins unrelated functions into one
 * cycle, because each calls into it and is called by it. Viewers then hide their costs. */
#pragma once

#include "reports/profile.h"

struct cycle_cuts {
    /* By function: it is called, but most of its cost is from running at the start of a stack, as
     * clone does in each new thread. All calls to it are cut. */
    bool *is_root;
    /* The roots that also run inside themselves, so that their calls add up to too much. */
    ARRAY(uint32_t) reentered_roots;
    bool *has_cut_caller; /* by function; it includes the roots */
    struct map pairs;     /* the other cuts, by caller and callee */
};

/* Considers all of the profile's parts together, or just the given one. The parts must be
 * normalized, and have the costs of outermost calls. */
void cycle_cuts_find(struct cycle_cuts *cuts, const struct profile *profile,
                     const struct profile_part *only);
void cycle_cuts_free(struct cycle_cuts *cuts);

static inline bool call_is_cut(const struct cycle_cuts *cuts, const struct profile_call *call) {
    return cuts->has_cut_caller[call->callee] && call->caller != call->callee &&
           (cuts->is_root[call->callee] ||
            map_get(&cuts->pairs, call->caller, call->callee) != MAP_ABSENT);
}

/* What the cuts take from one function. */
struct lost_calls {
    uint32_t callee;
    struct profile_position target;
    uint64_t count, values[PROFILE_MAX_EVENTS];
};

typedef ARRAY(struct lost_calls) lost_calls_list;

/* Lists the calls that must be made up for, if each function of a part is to keep its inclusive
 * cost. A root needs none, as its cost is what it spends, unless it is reentered. Calls that have
 * no count are counted once. */
void cycle_cuts_list_lost(const struct cycle_cuts *cuts, const struct profile *profile,
                          const struct profile_part *part, lost_calls_list *list);
