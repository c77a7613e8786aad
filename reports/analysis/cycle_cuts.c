/* Cuts cycles at their cheapest calls; see cycle_cuts.h.
 *
 * The calls inside cycles are taken one by one, the costliest first, and each is kept unless the
 * calls kept so far lead from its callee back to its caller. To make that question cheap, the
 * functions stand in a row in which every kept call points forwards. Only a call that points
 * backwards needs a search, and only among the functions between its two ends. */
#include "reports/analysis/cycle_cuts.h"

#include "reports/analysis/call_graph.h"
#include "reports/analysis/own_code.h"
#include "reports/base/sort.h"

/* The searches together may take this many steps, and so many more for each call in a cycle. After
 * that, every call that points backwards is cut. By then only the cheapest calls are left. */
enum { FREE_STEPS = 100000, STEPS_PER_CALL = 50 };

/* A call without a cost may have been given this much; see reports/builder/costless_calls.h. */
enum { TOKEN_COST = 1 };

#define NO_EDGE UINT32_MAX

struct ranked {
    uint64_t key;
    uint32_t index;
};

typedef ARRAY(struct ranked) ranking;

struct vertex {
    uint32_t place;      /* in the row */
    uint32_t first_kept; /* the head of the list of its kept calls */
    uint32_t visit;      /* the last search that reached it */
};

struct cutter {
    const struct call_graph *graph;
    struct vertex *vertices; /* by function */
    uint32_t *row;           /* functions */
    uint32_t *next_kept;     /* by edge */
    uint32_t visit;
    ARRAY(uint32_t) pending;
    uint64_t steps, most_steps;
};

/* Returns a view of the profile with just one of its parts, or with NULL all. */
static struct profile narrow(const struct profile *profile,
                             const struct profile_part *const *only) {
    struct profile view = *profile;
    if (*only) {
        view.parts.items = (struct profile_part **)only;
        view.parts.count = 1;
    }
    return view;
}

static void build_graph(struct call_graph *graph, const struct profile *profile,
                        size_t event_count) {
    struct metrics *metrics = memory_resize(NULL, 1, sizeof *metrics);
    metrics->count = event_count;
    metrics->rank = 0;
    for (size_t i = 0; i < event_count; i++) {
        metrics->items[i] = (struct metric){.events = UINT64_C(1) << i};
        metrics->items[i].weights[i] = 1;
    }
    call_graph_build(graph, profile, metrics);
    free(metrics);
}

/* Builds a graph of the first event. It leaves out the self costs, which are most of a profile. */
static void build_graph_of_calls(struct call_graph *graph, const struct profile *profile) {
    struct profile calls_alone = *profile;
    size_t count = profile->parts.count;
    struct profile_part *parts = memory_allocate(count + 1, sizeof *parts);
    calls_alone.parts.items = memory_allocate(count + 1, sizeof(struct profile_part *));
    for (size_t i = 0; i < count; i++) {
        parts[i] = *profile->parts.items[i];
        parts[i].costs.count = 0;
        calls_alone.parts.items[i] = &parts[i];
    }
    build_graph(graph, &calls_alone, 1);
    free((void *)calls_alone.parts.items);
    free(parts);
}

/* The cost of a function's calls on one side, but for those to itself. */
static uint64_t cost_of_calls(const struct call_graph *graph, const struct call_edge_index *side,
                              uint32_t function) {
    uint64_t cost = 0;
    for (uint32_t i = side->first[function]; i < side->first[function + 1]; i++) {
        const struct call_edge *edge = &graph->edges.items[side->edges[i]];
        cost = cost_add(cost, edge->caller == edge->callee ? 0 : edge->costs[0]);
    }
    return cost;
}

static bool must_be_root(const struct call_graph *graph, uint32_t function) {
    enum { SLACK = 64 };
    const struct call_node *node = &graph->nodes[function];
    if (node->is_inlined || node->starts_a_stack)
        return node->starts_a_stack;
    uint64_t entered = cost_of_calls(graph, &graph->callers, function);
    return !node->is_recursive &&
           cost_subtract(node->inclusive[0], entered) > entered / SLACK + SLACK;
}

/* Whether another function calls this one while it is active, which shows as a call without a cost.
 */
static bool has_inner_call(const struct call_graph *graph, uint32_t function) {
    for (uint32_t i = graph->callers.first[function]; i < graph->callers.first[function + 1]; i++) {
        const struct call_edge *edge = &graph->edges.items[graph->callers.edges[i]];
        if (edge->caller != function && edge->costs[0] <= TOKEN_COST)
            return true;
    }
    return false;
}

static uint64_t self_cost(const struct profile *profile, uint32_t function) {
    uint64_t cost = 0;
    ARRAY_EACH (struct profile_part *const, part, &profile->parts) {
        const struct profile_cost *rows = (*part)->costs.items;
        size_t low = 0, count = (*part)->costs.count;
        for (size_t high = count; low < high;) {
            size_t middle = low + (high - low) / 2;
            if (rows[middle].function < function)
                low = middle + 1;
            else
                high = middle;
        }
        for (; low < count && rows[low].function == function; low++)
            cost = cost_add(cost, profile_value(profile, rows[low].values, 0));
    }
    return cost;
}

/* If a function runs inside itself by way of another, that call includes part of its own cost. So
 * it seems to spend more than it is given. */
static bool reenters_itself(const struct profile *profile, const struct call_graph *graph,
                            uint32_t function) {
    return cost_add(self_cost(profile, function), cost_of_calls(graph, &graph->callees, function)) >
           cost_of_calls(graph, &graph->callers, function);
}

static bool is_in_cycle(const uint32_t *component_of, const struct call_edge *edge) {
    return edge->caller != edge->callee && component_of[edge->caller] == component_of[edge->callee];
}

struct component {
    uint32_t real_functions; /* those that are not inlined */
    bool has_other_code, is_spared;
};

/* A cycle is spared if it is mutual recursion in the program's own code. Two functions that merely
 * call each other at different times are not that, nor is one that calls itself from inlined code.
 */
static struct component *judge_components(const struct profile *profile,
                                          const struct call_graph *graph,
                                          const uint32_t *component_of, const bool *is_own) {
    struct component *components = memory_allocate(graph->node_count + 1, sizeof *components);
    for (uint32_t i = 0; i < graph->node_count; i++) {
        components[component_of[i]].real_functions += !graph->nodes[i].is_inlined;
        components[component_of[i]].has_other_code |= !is_own[i];
    }
    for (uint32_t i = 0; i < graph->node_count; i++) {
        struct component *component = &components[component_of[i]];
        if (component->real_functions > 1 && !component->has_other_code && !component->is_spared)
            component->is_spared =
                !graph->nodes[i].is_inlined && reenters_itself(profile, graph, i);
    }
    return components;
}

/* Lists the calls of the cycles that are to be cut, in the order in which they deserve to stay. */
static void rank_calls(ranking *calls, const struct profile *profile,
                       const struct call_graph *graph, const uint32_t *component_of) {
    bool *is_member = memory_allocate(graph->node_count + 1, sizeof *is_member);
    ARRAY_EACH (const struct call_edge, edge, &graph->edges)
        is_member[edge->caller] |= is_in_cycle(component_of, edge);
    bool *is_own = list_own_functions(profile, is_member);
    struct component *components = judge_components(profile, graph, component_of, is_own);
    ARRAY_EACH (const struct call_edge, edge, &graph->edges) {
        if (!is_in_cycle(component_of, edge) || components[component_of[edge->caller]].is_spared)
            continue;
        /* The program's own calls come first. */
        uint64_t cost = cost_min(edge->costs[0], INT64_MAX);
        uint64_t is_favoured = cost > TOKEN_COST && (is_own[edge->caller] || is_own[edge->callee]);
        ARRAY_PUSH(calls, (struct ranked){~(is_favoured << 63 | cost),
                                          (uint32_t)(edge - graph->edges.items)});
    }
    ARRAY_SORT_BY_KEY(calls);
    free(is_own);
    free(is_member);
    free(components);
}

/* Starts the row with each cycle's functions together. A caller tends to cost more than its callee,
 * so the costliest come first. */
static void line_up(struct cutter *cutter, const ranking *calls, const uint32_t *component_of) {
    const struct call_graph *graph = cutter->graph;
    ranking members = {0};
    ARRAY_EACH (const struct ranked, call, calls) {
        uint32_t caller = graph->edges.items[call->index].caller;
        if (cutter->vertices[caller].first_kept != NO_EDGE)
            ARRAY_PUSH(&members, (struct ranked){~graph->nodes[caller].inclusive[0], caller});
        cutter->vertices[caller].first_kept = NO_EDGE;
    }
    ARRAY_SORT_BY_KEY(&members);
    ARRAY_EACH (struct ranked, member, &members)
        member->key = component_of[member->index];
    ARRAY_SORT_BY_KEY(&members);
    for (uint32_t place = 0; place < members.count; place++) {
        cutter->row[place] = members.items[place].index;
        cutter->vertices[cutter->row[place]].place = place;
    }
    ARRAY_FREE(&members);
}

/* Marks what the kept calls reach from a function, among those that stand before the goal. Returns
 * whether they reach the goal. */
static bool leads_to(struct cutter *cutter, uint32_t start, uint32_t goal) {
    struct vertex *vertices = cutter->vertices;
    vertices[start].visit = ++cutter->visit;
    cutter->pending.count = 0;
    ARRAY_PUSH(&cutter->pending, start);
    for (size_t next = 0; next < cutter->pending.count; next++) {
        for (uint32_t edge = vertices[cutter->pending.items[next]].first_kept; edge != NO_EDGE;
             edge = cutter->next_kept[edge]) {
            uint32_t callee = cutter->graph->edges.items[edge].callee;
            cutter->steps++;
            if (callee == goal)
                return true;
            if (vertices[callee].place > vertices[goal].place ||
                vertices[callee].visit == cutter->visit)
                continue;
            vertices[callee].visit = cutter->visit;
            ARRAY_PUSH(&cutter->pending, callee);
        }
    }
    return false;
}

/* Moves the functions that the last search marked to the end of a stretch of the row. */
static void move_marked_back(struct cutter *cutter, uint32_t first, uint32_t last) {
    uint32_t *row = cutter->row, filled = first;
    cutter->pending.count = 0;
    for (uint32_t place = first; place <= last; place++) {
        if (cutter->vertices[row[place]].visit == cutter->visit)
            ARRAY_PUSH(&cutter->pending, row[place]);
        else
            row[filled++] = row[place];
    }
    ARRAY_EACH (const uint32_t, function, &cutter->pending)
        row[filled++] = *function;
    for (uint32_t place = first; place <= last; place++)
        cutter->vertices[row[place]].place = place;
    cutter->steps += last - first;
}

static bool try_to_keep(struct cutter *cutter, uint32_t index) {
    const struct call_edge *edge = &cutter->graph->edges.items[index];
    struct vertex *caller = &cutter->vertices[edge->caller];
    uint32_t callee_place = cutter->vertices[edge->callee].place;
    if (callee_place < caller->place) {
        if (cutter->steps > cutter->most_steps || leads_to(cutter, edge->callee, edge->caller))
            return false;
        move_marked_back(cutter, callee_place, caller->place);
    }
    cutter->next_kept[index] = caller->first_kept;
    caller->first_kept = index;
    return true;
}

static void cut_cycles(struct cycle_cuts *cuts, const struct profile *profile,
                       const struct call_graph *graph) {
    uint32_t *component_of = call_graph_components(graph, cuts->is_root);
    ranking calls = {0};
    rank_calls(&calls, profile, graph, component_of);
    struct cutter cutter = {.graph = graph,
                            .vertices =
                                memory_allocate(graph->node_count + 1, sizeof(struct vertex)),
                            .row = memory_allocate(graph->node_count + 1, sizeof(uint32_t)),
                            .next_kept = memory_allocate(graph->edges.count + 1, sizeof(uint32_t)),
                            .most_steps = FREE_STEPS + STEPS_PER_CALL * calls.count};
    line_up(&cutter, &calls, component_of);
    ARRAY_EACH (const struct ranked, call, &calls) {
        const struct call_edge *edge = &graph->edges.items[call->index];
        if (try_to_keep(&cutter, call->index))
            continue;
        cuts->has_cut_caller[edge->callee] = true;
        map_set(&cuts->pairs, edge->caller, edge->callee, 0);
    }
    ARRAY_FREE(&cutter.pending);
    ARRAY_FREE(&calls);
    free(cutter.next_kept);
    free(cutter.row);
    free(cutter.vertices);
    free(component_of);
}

void cycle_cuts_find(struct cycle_cuts *cuts, const struct profile *profile,
                     const struct profile_part *only) {
    struct profile chosen = narrow(profile, &only);
    struct call_graph graph;
    build_graph_of_calls(&graph, &chosen);
    *cuts =
        (struct cycle_cuts){.is_root = memory_allocate(graph.node_count + 1, sizeof(bool)),
                            .has_cut_caller = memory_allocate(graph.node_count + 1, sizeof(bool))};
    for (uint32_t i = 0; i < graph.node_count; i++) {
        cuts->has_cut_caller[i] = cuts->is_root[i] = must_be_root(&graph, i);
        if (cuts->is_root[i] && graph.nodes[i].is_recursive && has_inner_call(&graph, i))
            ARRAY_PUSH(&cuts->reentered_roots, i);
    }
    cut_cycles(cuts, &chosen, &graph);
    call_graph_free(&graph);
}

static void list_reentered_roots(const struct cycle_cuts *cuts, const struct profile *profile,
                                 const struct profile_part *part, lost_calls_list *list) {
    struct profile chosen = narrow(profile, &part);
    struct call_graph graph;
    build_graph(&graph, &chosen, profile->event_count);
    ARRAY_EACH (const uint32_t, root, &cuts->reentered_roots) {
        const struct call_node *node = &graph.nodes[*root];
        if (!node->has_run)
            continue;
        ARRAY_PUSH(list, (struct lost_calls){.callee = *root, .count = cost_max(node->calls, 1)});
        costs_add(ARRAY_LAST(list).values, node->inclusive, profile->event_count);
    }
    call_graph_free(&graph);
}

void cycle_cuts_list_lost(const struct cycle_cuts *cuts, const struct profile *profile,
                          const struct profile_part *part, lost_calls_list *list) {
    struct map by_callee = {0};
    ARRAY_EACH (const struct profile_call, call, &part->calls) {
        if (!call_is_cut(cuts, call) || cuts->is_root[call->callee])
            continue;
        uint32_t index = map_intern(&by_callee, call->callee, 0, (uint32_t)list->count);
        if (index == list->count)
            ARRAY_PUSH(list, (struct lost_calls){.callee = call->callee, .target = call->target});
        list->items[index].count = cost_add(list->items[index].count, cost_max(call->count, 1));
        packed_add(profile_packed(profile, call->values), list->items[index].values);
    }
    map_free(&by_callee);
    if (cuts->reentered_roots.count)
        list_reentered_roots(cuts, profile, part, list);
}

void cycle_cuts_free(struct cycle_cuts *cuts) {
    free(cuts->is_root);
    free(cuts->has_cut_caller);
    ARRAY_FREE(&cuts->reentered_roots);
    map_free(&cuts->pairs);
}
