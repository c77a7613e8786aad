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
    for (struct hot_spot *group = groups; group < groups + group_count; group++)
        for (size_t i = 0; i < graph->metric_count; i++)
            group->inclusive[i] =
                cost_max(group->self[i], cost_min(group->inclusive[i], graph->totals[i]));
    free(batch.outside);
    free(batch.inside);
    free(batch.uncalled);
}
