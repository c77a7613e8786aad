/* Spreads spin-waiting down and up the call graph; see shares.h. */
#include "tools/cli/spin/shares.h"

#include <math.h>

/* A round carries a share at least one call further. Recursion makes shares converge slowly. */
enum { MOST_ROUNDS = 200 };
static const double SETTLED = 1e-4;

/* Shares are of the function's inclusive cost. */
struct function {
    double inclusive, called; /* `called` is the cost of the calls into it */
    double own_spin;          /* of its own instructions, and of the calls that its loops make */
    double for_callers;       /* the share that was run for a caller that was spinning */
    double within;            /* the share of the rest that spins in it or below it */
    double sum;               /* while either of those is worked out */
};

struct call {
    struct function *caller, *callee;
    double cost, spinning; /* the share of the site's executions that spun */
};

struct graph {
    struct function *functions;
    size_t function_count;
    ARRAY(struct call) calls;
};

/* `call` is NULL for the instruction itself. Of its calls, only the usual one was examined. */
static double spinning_share(const struct flows *flows, uint32_t function, uint64_t address,
                             const struct profile_call *call) {
    const struct flow *flow = flows_built(flows, function);
    const struct flow_node *node = flow && flow->has_spins ? flow_node_at(flow, address) : NULL;
    if (!node || !node->spins || (call && call != node->call))
        return 0;
    return (double)node->spins / (double)node->executions;
}

/* Returns the share that is in either of two independent shares. */
static double either(double first, double second) {
    return first + (1 - first) * second;
}

static struct graph graph_of(const struct flows *flows, size_t whole) {
    const struct profile *profile = flows->profile;
    struct graph graph = {memory_allocate(profile->functions.count + 1, sizeof *graph.functions),
                          .function_count = profile->functions.count};
    ARRAY_EACH (const struct profile_cost, row, &flows->part->costs) {
        double cost = (double)flows_cost(flows, row->values, whole);
        graph.functions[row->function].inclusive += cost;
        graph.functions[row->function].own_spin +=
            cost * spinning_share(flows, row->function, row->position.address, NULL);
    }
    ARRAY_EACH (const struct profile_call, row, &flows->part->calls) {
        struct call call = {&graph.functions[row->caller], &graph.functions[row->callee],
                            (double)flows_cost(flows, row->values, whole),
                            spinning_share(flows, row->caller, row->site.address, row)};
        call.caller->inclusive += call.cost;
        call.caller->own_spin += call.cost * call.spinning;
        call.callee->called += call.cost;
        ARRAY_PUSH(&graph.calls, call);
    }
    return graph;
}

static void graph_free(struct graph *graph) {
    free(graph->functions);
    ARRAY_FREE(&graph->calls);
}

/* Returns whether any share has moved. */
static bool spread_once(struct graph *graph, bool downwards) {
    ARRAY_EACH (const struct call, call, &graph->calls) {
        if (downwards)
            call->callee->sum += call->cost * either(call->spinning, call->caller->for_callers);
        else
            call->caller->sum += call->cost * (1 - call->spinning) * call->callee->within;
    }
    bool has_moved = false;
    for (size_t i = 0; i < graph->function_count; i++) {
        struct function *function = &graph->functions[i];
        double *share = downwards ? &function->for_callers : &function->within;
        double whole =
            downwards ? fmax(function->called, function->inclusive) : function->inclusive;
        double next =
            whole > 0 ? (function->sum + (downwards ? 0 : function->own_spin)) / whole : 0;
        has_moved |= fabs(next - *share) > SETTLED * next;
        *share = next;
        function->sum = 0;
    }
    return has_moved;
}

static void spread(struct graph *graph, bool downwards) {
    for (int round = 0; round < MOST_ROUNDS && spread_once(graph, downwards);)
        round++;
}

/* Returns the amount that it has recorded. */
static uint64_t record_share(struct profile *profile, const struct flows *flows, uint32_t *handle,
                             size_t whole, size_t spin, double share) {
    if (share <= 0)
        return 0;
    uint64_t values[PROFILE_MAX_EVENTS];
    profile_unpack(profile, *handle, values);
    uint64_t cost = flows_cost(flows, *handle, whole);
    double amount = round((double)cost * share);
    values[spin] = amount < (double)cost ? (uint64_t)amount : cost;
    if (values[spin])
        *handle = profile_pack(profile, values);
    return values[spin];
}

void shares_record(struct profile *profile, struct profile_part *part, const struct flows *flows,
                   size_t whole, size_t spin) {
    struct graph graph = graph_of(flows, whole);
    spread(&graph, true);
    spread(&graph, false);
    ARRAY_EACH (struct profile_cost, row, &part->costs) {
        double share = either(spinning_share(flows, row->function, row->position.address, NULL),
                              graph.functions[row->function].for_callers);
        part->totals[spin] += record_share(profile, flows, &row->values, whole, spin, share);
    }
    for (size_t i = 0; i < graph.calls.count; i++) {
        const struct call *call = &graph.calls.items[i];
        double share =
            either(either(call->spinning, call->caller->for_callers), call->callee->within);
        record_share(profile, flows, &part->calls.items[i].values, whole, spin, share);
    }
    graph_free(&graph);
}

double shares_estimate(const struct flows *flows, size_t whole) {
    struct graph graph = graph_of(flows, whole);
    spread(&graph, true);
    double sum = 0;
    for (size_t i = 0; i < graph.function_count; i++)
        sum += graph.functions[i].own_spin * (1 - graph.functions[i].for_callers);
    graph_free(&graph);
    return sum;
}
