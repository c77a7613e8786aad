/* Counts a run's readings of the clock, and looks for calls and loops whose counts moved. See
 * pacing.h. */
#include "reports/analysis/pacing.h"

#include "reports/base/text.h"

#include <string.h>

enum {
    FEWEST_READINGS = 2, /* one alone measures nothing */
    WRAPPER_DEPTH = 3,   /* how many functions may lie between a clock and the code that uses it */
    HOT_PERCENT = 5,     /* of the run */
    MOVED_ONE_IN = 200,  /* a smaller change of a count is ignored */
    LOOP_TURNS = 16,     /* an instruction that runs more often in each call is in a loop */
};

static const char *const CLOCKS[] = {
    "clock_gettime", "clock_gettime64",   "gettimeofday",     "clock", "time", "times",
    "getrusage",     "runtime.nanotime1", "runtime.walltime", NULL};
static const char *const TIMED_WAITS[] = {"sem_trywait",
                                          "sem_timedwait",
                                          "sem_clockwait",
                                          "pthread_cond_timedwait",
                                          "pthread_cond_clockwait",
                                          "new_sem_trywait",
                                          NULL};

/* Ignores the prefixes that libc and the vDSO give to their own names for a function. */
static bool is_one_of(const struct profile *profile, uint32_t function, const char *const *names) {
    static const char *const PREFIXES[] = {"GI_", "vdso_", "kernel_"};
    const char *name = profile_text(profile, profile->functions.items[function].name);
    name += strspn(name, "_");
    for (size_t i = 0; i < LENGTH_OF(PREFIXES); i++)
        if (!strncmp(name, PREFIXES[i], strlen(PREFIXES[i])))
            name += strlen(PREFIXES[i]);
    name += strspn(name, "_");
    size_t length = strcspn(name, "@' ");
    for (; *names; names++)
        if (!strncmp(name, *names, length) && !(*names)[length])
            return true;
    return false;
}

bool pacing_is_possible(const struct profile *profile) {
    for (uint32_t i = 0; i < profile->functions.count; i++)
        if (is_one_of(profile, i, CLOCKS))
            return true;
    return false;
}

static bool waits_with_timeout(const struct analysis *analysis, uint32_t function) {
    const struct call_edge_index *callees = &analysis->graph.callees;
    for (uint32_t i = callees->first[function]; i < callees->first[function + 1]; i++)
        if (is_one_of(analysis->profile, analysis->graph.edges.items[callees->edges[i]].callee,
                      TIMED_WAITS))
            return true;
    return false;
}

/* Locks read the clock for their deadlines: CPython does so hundreds of times as it starts. This
 * returns, by function, the share of its calls that came from such code. Free the result. */
static double *shares_for_deadlines(const struct analysis *analysis) {
    const struct call_graph *graph = &analysis->graph;
    double *shares = memory_allocate(2 * graph->node_count + 1, sizeof *shares);
    double *inherited = shares + graph->node_count;
    for (uint32_t i = 0; i < graph->node_count; i++)
        shares[i] = waits_with_timeout(analysis, i);
    for (int depth = 0; depth <= WRAPPER_DEPTH; depth++) {
        memset(inherited, 0, graph->node_count * sizeof *inherited);
        ARRAY_EACH (const struct call_edge, edge, &graph->edges) {
            uint64_t calls = graph->nodes[edge->callee].calls;
            inherited[edge->callee] +=
                shares[edge->caller] * (calls ? (double)edge->count / (double)calls : 1);
        }
        for (uint32_t i = 0; i < graph->node_count; i++)
            if (inherited[i] > shares[i])
                shares[i] = inherited[i] < 1 ? inherited[i] : 1;
    }
    return shares;
}

/* One clock function may call another, so the most used one stands for all. */
static double count_readings(const struct analysis *analysis) {
    double *shares = shares_for_deadlines(analysis), most = 0;
    for (uint32_t i = 0; i < analysis->graph.node_count; i++) {
        double readings = (double)analysis->graph.nodes[i].calls * (1 - shares[i]);
        if (readings > most && is_one_of(analysis->profile, i, CLOCKS))
            most = readings;
    }
    free(shares);
    return most + 0.001; /* the shares are rounded */
}

/* How often the instructions in a function's least and most repeated loops ran; 0 if it has none.
 */
struct loops {
    uint64_t outermost, innermost;
};

static struct loops loops_of(const struct analysis *analysis, uint32_t function) {
    struct loops loops = {0};
    bool *wanted = memory_allocate(analysis->graph.node_count + 1, sizeof *wanted);
    wanted[function] = true;
    struct hot_spots instructions;
    hot_spots_collect(&instructions, analysis, BY_INSTRUCTION,
                      &(struct hot_spot_filter){.functions = wanted});
    uint64_t calls = cost_max(analysis->graph.nodes[function].calls, 1);
    ARRAY_EACH (const struct hot_spot, row, &instructions.rows) {
        if (!row->position.address || row->executions / LOOP_TURNS <= calls)
            continue;
        loops.innermost = cost_max(loops.innermost, row->executions);
        if (!loops.outermost || row->executions < loops.outermost)
            loops.outermost = row->executions;
    }
    hot_spots_free(&instructions);
    free(wanted);
    return loops;
}

struct movement {
    const char *function, *what;
    uint64_t old, new;
};

static void keep_if_larger(struct movement *largest, struct movement movement) {
    uint64_t distance = cost_distance(movement.old, movement.new);
    if (movement.old && movement.new &&distance > movement.old / MOVED_ONE_IN &&distance >
                            cost_distance(largest->old, largest->new))
        *largest = movement;
}

/* The harness's loop may be inlined into the benchmark, and then no call count shows it. A loop
 * that turns more often is usually just slower code, unless it is run in rounds as harnesses do. */
static void look_at_loops(const struct comparison *functions, const struct change *change,
                          struct movement *largest) {
    static const char WHAT[] = "the turns of a loop in";
    struct loops old = loops_of(functions->sides[OLD], change->usage[OLD].function);
    struct loops new = loops_of(functions->sides[NEW], change->usage[NEW].function);
    if (new.outermost < old.outermost || change->calls[NEW] > 1)
        keep_if_larger(largest,
                       (struct movement){change->name, WHAT, old.outermost, new.outermost});
    if (!largest->function && new.innermost < old.innermost)
        keep_if_larger(largest,
                       (struct movement){change->name, WHAT, old.innermost, new.innermost});
}

static bool is_hot(const struct comparison *functions, const struct change *change, bool by_self) {
    for (enum side side = OLD; side < SIDES; side++) {
        const struct call_graph *graph = &functions->sides[side]->graph;
        const struct call_node *node = &graph->nodes[change->usage[side].function];
        if (percent_of(by_self ? node->self[0] : node->inclusive[0], graph->totals[0]) >=
            HOT_PERCENT)
            return true;
    }
    return false;
}

static bool is_gated(const struct gate *gate, const struct change *change) {
    ARRAY_EACH (const struct verdict, verdict, &gate->verdicts) {
        if (verdict->function == change->name)
            return true;
    }
    return false;
}

/* A limit per call is safe if a call is one iteration. A function that holds the harness's loop is
 * called once a round instead, and each round reads the clock twice. */
static bool is_safe(const struct gate *gate, const double readings[SIDES]) {
    ARRAY_EACH (const struct verdict, verdict, &gate->verdicts) {
        if (!verdict->limit->is_per_call || (double)verdict->calls[OLD] <= readings[OLD] ||
            (double)verdict->calls[NEW] <= readings[NEW])
            return false;
    }
    return gate->verdicts.count;
}

void remark_on_pacing(const struct comparison *functions, const struct gate *gate,
                      struct remarks *warnings) {
    double readings[SIDES] = {count_readings(functions->sides[OLD]),
                              count_readings(functions->sides[NEW])};
    if (readings[OLD] < FEWEST_READINGS || readings[NEW] < FEWEST_READINGS ||
        is_safe(gate, readings))
        return;
    struct movement largest = {0};
    ARRAY_EACH (const struct change, change, &functions->changes) {
        bool gated = is_gated(gate, change);
        if (!change->is_in[OLD] || !change->is_in[NEW] ||
            !(gated || is_hot(functions, change, false)))
            continue;
        if (gated || is_hot(functions, change, true))
            look_at_loops(functions, change, &largest);
        keep_if_larger(&largest, (struct movement){change->name, "the calls of", change->calls[OLD],
                                                   change->calls[NEW]});
    }
    if (!largest.function)
        return;
    bool is_per_call = gate->limits.count;
    ARRAY_EACH (const struct limit, limit, &gate->limits)
        is_per_call &= limit->is_per_call;
    remarks_add(
        warnings,
        memory_format("the program read the clock, and %s %s went from %s to %s; if it "
                      "chooses its iterations by the clock, %s",
                      largest.what, largest.function, text_count(largest.old).text,
                      text_count(largest.new).text,
                      is_per_call
                          ? "a limit per call holds only where a call is one iteration"
                          : "slower code can cost less in all, so fix their number or limit one "
                            "iteration's function with --fail-above Ir/call@NAME=PCT"));
}
