/* Finds the calls that enter a group from outside, for 64 groups at a time with a bit for each. */
#include "reports/analysis/call_groups.h"

#include <string.h>

enum { BATCH = 64 };

struct batch {
    const struct call_graph *graph;
    const uint32_t *group_of_function;
    size_t first_group;
    /* For each function, `outside` has a bit for each group that may be inactive when it is called,
     * and `inside` one for each group that may be active. */
    uint64_t *outside, *inside;
    uint64_t *uncalled; /* for each function and metric */
};

static uint64_t group_bit(const struct batch *batch, uint32_t function) {
    uint32_t group = batch->group_of_function[function];
    return group != MAP_ABSENT && group - batch->first_group < BATCH
               ? UINT64_C(1) << (group - batch->first_group)
               : 0;
}

/* The part of each function's inclusive cost that no caller accounts for: all of it for the start
 * of a thread or a signal handler. */
static uint64_t *find_uncalled_costs(const struct call_graph *graph) {
    size_t width = graph->metric_count;
    uint64_t *uncalled = memory_allocate(graph->node_count * width + 1, sizeof *uncalled);
    for (size_t i = 0; i < graph->node_count; i++)
        memcpy(uncalled + i * width, graph->nodes[i].inclusive, width * sizeof *uncalled);
    ARRAY_EACH (const struct call_edge, edge, &graph->edges) {
        uint64_t *costs = uncalled + edge->callee * width;
        for (size_t i = 0; i < width && edge->caller != edge->callee; i++)
            costs[i] -= cost_min(costs[i], edge->costs[i]);
    }
    return uncalled;
}

static bool has_any(const uint64_t *costs, size_t count) {
    while (count && !costs[count - 1])
        count--;
    return count != 0;
}

/* Passes bits from callers to callees. A function's own group is active for all that it calls. */
static void spread(const struct batch *batch, uint64_t *bits, bool means_active) {
    const struct call_graph *graph = batch->graph;
    uint32_t *queue = memory_allocate(graph->node_count + 1, sizeof *queue);
    bool *is_settled = memory_allocate(graph->node_count + 1, sizeof *is_settled);
    for (uint32_t i = 0; i < graph->node_count; i++)
        queue[i] = i;
    for (size_t head = 0, tail = graph->node_count; head < tail; head++) {
        uint32_t caller = queue[head % graph->node_count];
        uint64_t own = group_bit(batch, caller);
        uint64_t passed = means_active ? bits[caller] | own : bits[caller] & ~own;
        is_settled[caller] = true;
        for (uint32_t i = graph->callees.first[caller]; i < graph->callees.first[caller + 1]; i++) {
            uint32_t callee = graph->edges.items[graph->callees.edges[i]].callee;
            if (passed & ~bits[callee] && is_settled[callee]) {
                is_settled[callee] = false;
                queue[tail++ % graph->node_count] = callee;
            }
            bits[callee] |= passed;
        }
    }
    free(is_settled);
    free(queue);
}

static void measure_batch(const struct batch *batch, struct hot_spot *groups) {
    const struct call_graph *graph = batch->graph;
    size_t width = graph->metric_count;
    for (uint32_t i = 0; i < graph->node_count; i++) {
        const uint64_t *uncalled = batch->uncalled + i * width;
        batch->outside[i] = has_any(uncalled, width) ? UINT64_MAX : 0;
        batch->inside[i] = 0;
        if (group_bit(batch, i))
            costs_add(groups[batch->group_of_function[i]].inclusive, uncalled, width);
    }
    spread(batch, batch->outside, false);
    spread(batch, batch->inside, true);
    ARRAY_EACH (const struct call_edge, edge, &graph->edges) {
        uint64_t bit = group_bit(batch, edge->callee) & ~group_bit(batch, edge->caller);
        if (!(bit & batch->outside[edge->caller]))
            continue;
        struct hot_spot *group = &groups[batch->group_of_function[edge->callee]];
        costs_add(group->inclusive, edge->costs, width);
        group->is_approximate |=
            (bit & batch->inside[edge->caller]) || graph->nodes[edge->callee].is_approximate;
    }
}

/* For one group at a time: at most how much of each function's inclusive cost lies in the group. */
struct bounds {
    const struct batch *batch;
    uint32_t group;
    ARRAY(uint32_t) reaching; /* its functions, and then all that lead to them, the nearest first */
    bool *is_reaching;        /* by function */
    uint64_t *costs;          /* for each function and metric; 0 unless it is in `reaching` */
};

static void find_reaching(struct bounds *bounds) {
    const struct call_graph *graph = bounds->batch->graph;
    bool *is_found = bounds->is_reaching = memory_allocate(graph->node_count + 1, sizeof(bool));
    for (uint32_t i = 0; i < graph->node_count; i++) {
        is_found[i] = bounds->batch->group_of_function[i] == bounds->group;
        if (is_found[i])
            ARRAY_PUSH(&bounds->reaching, i);
    }
    for (size_t next = 0; next < bounds->reaching.count; next++) {
        uint32_t node = bounds->reaching.items[next];
        memcpy(bounds->costs + node * graph->metric_count, graph->nodes[node].inclusive,
               graph->metric_count * sizeof *bounds->costs);
        for (uint32_t i = graph->callers.first[node]; i < graph->callers.first[node + 1]; i++) {
            uint32_t caller = graph->edges.items[graph->callers.edges[i]].caller;
            if (!is_found[caller])
                ARRAY_PUSH(&bounds->reaching, caller);
            is_found[caller] = true;
        }
    }
}

/* A call brings the group no more than its own cost, and no more than its callee does. */
static void tighten(struct bounds *bounds, uint32_t node) {
    const struct call_graph *graph = bounds->batch->graph;
    size_t width = graph->metric_count;
    uint64_t sums[METRICS_MAX], *own = bounds->costs + node * width;
    memset(sums, 0, width * sizeof *sums);
    for (uint32_t i = graph->callees.first[node]; i < graph->callees.first[node + 1]; i++) {
        const struct call_edge *edge = &graph->edges.items[graph->callees.edges[i]];
        const uint64_t *callee = bounds->costs + edge->callee * width;
        if (edge->callee == node || !bounds->is_reaching[edge->callee])
            continue;
        for (size_t j = 0; j < width; j++)
            sums[j] = cost_add(sums[j], cost_min(edge->costs[j], callee[j]));
    }
    for (size_t j = 0; j < width; j++)
        own[j] = cost_min(own[j], sums[j]);
}

/* Calls that enter a group from under itself may add up to more than the threads that ran it. So
 * the cost is also bounded from above, where stacks start. Each round leaves a true bound. */
static void limit_to_its_stacks(const struct batch *batch, uint32_t group, uint64_t *inclusive) {
    enum { ROUNDS = 3 };
    const struct call_graph *graph = batch->graph;
    size_t width = graph->metric_count;
    struct bounds bounds = {
        batch, group, .costs = memory_allocate(graph->node_count * width + 1, sizeof(uint64_t))};
    find_reaching(&bounds);
    for (int round = 0; round < ROUNDS; round++)
        ARRAY_EACH (const uint32_t, node, &bounds.reaching)
            if (batch->group_of_function[*node] != group)
                tighten(&bounds, *node);
    uint64_t elsewhere[METRICS_MAX] = {0};
    for (size_t i = 0; i < graph->node_count * width; i += width)
        for (size_t j = 0; j < width; j++)
            elsewhere[j] =
                cost_add(elsewhere[j], cost_subtract(batch->uncalled[i + j], bounds.costs[i + j]));
    for (size_t j = 0; j < width; j++)
        inclusive[j] = cost_min(inclusive[j], cost_subtract(graph->totals[j], elsewhere[j]));
    ARRAY_FREE(&bounds.reaching);
    free(bounds.is_reaching);
    free(bounds.costs);
}

void call_groups_measure(const struct call_graph *graph, const uint32_t *group_of_function,
                         struct hot_spot *groups, size_t group_count) {
    struct batch batch = {
        .graph = graph,
        .group_of_function = group_of_function,
        .outside = memory_allocate(graph->node_count + 1, sizeof(uint64_t)),
        .inside = memory_allocate(graph->node_count + 1, sizeof(uint64_t)),
        .uncalled = find_uncalled_costs(graph),
    };
    for (size_t i = 0; i < group_count; i++)
        memset(groups[i].inclusive, 0, graph->metric_count * sizeof(uint64_t));
    for (; batch.first_group < group_count; batch.first_group += BATCH)
        measure_batch(&batch, groups);
    for (uint32_t i = 0; i < group_count; i++)
        if (groups[i].is_approximate)
            limit_to_its_stacks(&batch, i, groups[i].inclusive);
    for (struct hot_spot *group = groups; group < groups + group_count; group++)
        for (size_t i = 0; i < graph->metric_count; i++)
            group->inclusive[i] =
                cost_max(group->self[i], cost_min(group->inclusive[i], graph->totals[i]));
    free(batch.outside);
    free(batch.inside);
    free(batch.uncalled);
}
