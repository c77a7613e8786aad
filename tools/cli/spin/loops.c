/* Tells spin-waiting from work, by what the rehearsal of a loop shows; see loops.h.
 *
 * A loop waits if it makes no progress and has a reason to go on. It makes no progress if it uses
 * the same addresses in each turn, and keeps nothing from one turn to the next but counters. Its
 * reason is either that it pauses or yields, or that it polls: it branches on something that only
 * another thread or a clock can change. In doubt, a loop is work. */
#include "tools/cli/spin/loops.h"

#include "tools/cli/spin/rehearsal.h"

#include <sys/syscall.h>

enum {
    WAYS_ROUND = 4, /* of one loop, such as pausing mostly and yielding now and then */
    /* A loop may look at its counter, but what computes much from it is searching. The first limit
     * is for one that only polls. A heavy instruction counts as several. */
    LOOKS_IN_POLLING = 3,
    LOOKS_IN_PAUSING = 24,
    LOOKS_IF_HEAVY = 4,
};

struct conduct {
    bool progresses, pauses;
    bool is_bounded; /* it branches on a counter */
    bool counts_in_memory;
    unsigned counters, looks;
    /* The rest are sets of sources; see rehearsal.h. */
    uint64_t all, clocks, atomics, heavy;
    uint64_t polled;               /* what its polls depend on */
    uint64_t polled_until_changed; /* likewise, of those that saw a change or watch a clock */
};

static bool reads_clock(const struct observation *seen) {
    uint64_t call = seen->value;
    if (seen->operation != EFFECT_SYSTEM_CALL)
        return seen->operation == EFFECT_CLOCK;
    return call == SYS_clock_gettime || call == SYS_gettimeofday || call == SYS_times ||
           call == SYS_getrusage;
}

static bool pauses_or_yields(const struct observation *seen) {
    return seen->operation == EFFECT_PAUSE ||
           (seen->operation == EFFECT_SYSTEM_CALL && seen->value == SYS_sched_yield);
}

static void note_condition(struct conduct *conduct, const struct observation *seen) {
    const struct step *step = seen->step;
    conduct->is_bounded |= seen->result != TREND_STEADY;
    if (step->depth || seen->result != TREND_STEADY || !(seen->sources & SOURCE_OUTSIDE))
        return;
    conduct->polled |= seen->sources;
    if (step->node->edges[!step->edge].least || seen->sources & conduct->clocks)
        conduct->polled_until_changed |= seen->sources;
}

static void note_operation(struct conduct *conduct, const struct observation *seen) {
    bool is_steady = seen->result == TREND_STEADY;
    switch (seen->operation) {
    case EFFECT_COPY:
    case EFFECT_CLOCK:
    case EFFECT_PAUSE:
        break;
    case EFFECT_ADD:
    case EFFECT_SUBTRACT:
        conduct->counters += !is_steady;
        break;
    case EFFECT_LIGHT:
        conduct->looks += !is_steady;
        break;
    case EFFECT_HEAVY:
        conduct->looks += is_steady ? 0 : LOOKS_IF_HEAVY;
        conduct->heavy |= seen->source;
        break;
    case EFFECT_CONDITION:
        note_condition(conduct, seen);
        break;
    case EFFECT_SYSTEM_CALL:
        conduct->progresses |= !pauses_or_yields(seen) && !reads_clock(seen);
        break;
    }
}

static struct conduct conduct_of(const observations *all) {
    struct conduct conduct = {0};
    ARRAY_EACH (const struct observation, seen, all) {
        conduct.progresses |= seen->address != TREND_STEADY || seen->carried == TREND_CHANGING ||
                              (seen->stores && seen->result == TREND_CHANGING);
        conduct.counts_in_memory |= seen->stores_beyond_stack && seen->result == TREND_COUNTING;
        conduct.all |= seen->source;
        conduct.atomics |= seen->is_atomic ? seen->source : 0;
        conduct.clocks |= reads_clock(seen) ? seen->source : 0;
        conduct.pauses |= pauses_or_yields(seen);
    }
    ARRAY_EACH (const struct observation, seen, all) {
        note_operation(&conduct, seen);
    }
    return conduct;
}

/* A loop that could end by its counter has polled only if it saw a change. Otherwise it may just be
 * testing some setting. */
static uint64_t polled_sources(const struct conduct *conduct) {
    return conduct->polled_until_changed || conduct->is_bounded ? conduct->polled_until_changed
                                                                : conduct->polled;
}

static bool is_waiting(const struct conduct *conduct) {
    uint64_t polled = polled_sources(conduct);
    /* Counting under a lock, or with an atomic instruction, is what such a loop is there for. */
    bool counts_for_others = conduct->atomics & ~polled &&
                             (conduct->pauses ? conduct->counts_in_memory : conduct->counters > 0);
    if (conduct->progresses || counts_for_others)
        return false;
    if (conduct->pauses)
        return conduct->looks <= LOOKS_IN_PAUSING;
    /* A call or a computation that the poll has no use for is work, even if it repeats itself. A
     * light call may also feed a test that never fired, such as that of a second flag. */
    uint64_t used = polled | (conduct->polled & ~conduct->heavy);
    bool does_more = conduct->all & ~(used | conduct->clocks | conduct->atomics);
    return polled && !does_more && conduct->counters <= 1 && conduct->looks <= LOOKS_IN_POLLING;
}

struct search {
    struct flows *flows;
    uint64_t fewest;
    struct path path;
    observations seen;
};

/* Returns whether it found a way round the loop that waits. */
static bool take_waiting_turns(struct search *search, struct flow_node *branch) {
    if (branch->edges[1].least < search->fewest ||
        !path_around_loop(search->flows, branch, &search->path) ||
        path_likely_turns(&search->path) < search->fewest ||
        !rehearse(&search->path, &search->seen))
        return false;
    struct conduct conduct = conduct_of(&search->seen);
    if (!is_waiting(&conduct))
        return false;
    /* The usual edges may add up to a path that never ran, which skips all of a loop's work. */
    path_take_turns(&search->path, conduct.pauses ? path_likely_turns(&search->path)
                                                  : path_certain_turns(&search->path));
    return true;
}

/* Such a function waits whoever calls it, even a loop that is too involved to recognise. */
static bool only_pauses(struct search *search, struct flow *flow) {
    enum { MOST_INSTRUCTIONS = 16 };
    if (!flow->nodes.count || flow->nodes.count > MOST_INSTRUCTIONS ||
        !path_to_return(search->flows, flow->nodes.items, &search->path) ||
        search->path.count + 1 < flow->nodes.count || !rehearse(&search->path, &search->seen))
        return false;
    bool pauses = false;
    ARRAY_EACH (const struct observation, seen, &search->seen) {
        if (seen->stores_beyond_stack || seen->operation == EFFECT_HEAVY ||
            (seen->operation == EFFECT_SYSTEM_CALL && !pauses_or_yields(seen)))
            return false;
        pauses |= pauses_or_yields(seen);
    }
    return pauses;
}

bool loops_find_spins(struct flows *flows, uint32_t function, uint64_t fewest) {
    struct flow *flow = flows_get(flows, function);
    struct search search = {.flows = flows, .fewest = fewest};
    bool is_all_waiting = only_pauses(&search, flow);
    bool has_found = true;
    for (int way = 0; has_found && way < WAYS_ROUND; way++) {
        has_found = false;
        ARRAY_EACH (struct flow_node, node, &flow->nodes) {
            if (node->edges[1].to && node->edges[1].to <= node)
                has_found |= take_waiting_turns(&search, node);
        }
    }
    ARRAY_EACH (struct flow_node, node, &flow->nodes) {
        bool pauses_often = node->kind == DISASSEMBLY_PAUSE && node->executions >= fewest;
        if (is_all_waiting || pauses_often || node->spins > node->executions)
            node->spins = node->executions;
        flow->has_spins |= node->spins > 0;
    }
    ARRAY_FREE(&search.seen);
    return flow->has_spins;
}
