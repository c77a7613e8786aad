/* Scales sampled stacks to nanoseconds, and rebuilds the others; see time_stacks.h. */
#include "reports/analysis/time_stacks.h"

#include "reports/analysis/native_time.h"
#include "reports/analysis/own_code.h"

#include <string.h>

/* A stack with less than this part of its kind's time is not divided further. */
enum { FINEST_PART = 5000, DEEPEST_STACK = 512 };

enum time_kind { TIME_USER, TIME_KERNEL, TIME_BLOCKED, TIME_KINDS };

static const struct {
    const char *event, *frame;
} KINDS[TIME_KINDS] = {{"User", "[user code]"}, {"Kernel", "[kernel]"}, {"Blocked", "[waiting]"}};

struct rebuilding {
    struct stacks *stacks;
    const struct profile *profile;
    struct metrics metrics; /* by kind */
    struct call_graph graph;
    enum time_kind kind;
    uint32_t path[DEEPEST_STACK]; /* of functions, the innermost first */
    size_t depth;
    bool *is_on_path;
    uint8_t *owners;
};

static uint32_t root_frame(struct stacks *stacks, enum time_kind kind) {
    return stacks_child(stacks, STACKS_ROOT, stacks_thread(stacks, KINDS[kind].frame, 0, 0));
}

static void add_time(struct stacks *stacks, enum time_kind kind, uint32_t node, uint64_t time) {
    stacks_add_weight(stacks, stacks_event(stacks, "Active"), node, time);
    stacks_add_weight(stacks, stacks_event(stacks, KINDS[kind].event), node, time);
    if (kind != TIME_BLOCKED)
        stacks_add_weight(stacks, stacks_event(stacks, "Busy"), node, time);
}

static uint64_t scale(uint64_t value, uint64_t part, uint64_t whole) {
    return whole ? (uint64_t)((unsigned __int128)value * part / whole) : 0;
}

/* The samples are the first nodes, and there may be none. */
static void add_user_time(struct stacks *stacks, uint64_t time) {
    size_t count = stacks->events.items[0].weights.count;
    uint32_t *copies = memory_allocate(count + 1, sizeof *copies);
    uint32_t root = root_frame(stacks, TIME_USER);
    uint64_t cycles = 0;
    ARRAY_EACH (const uint64_t, weight, &stacks->events.items[0].weights)
        cycles = cost_add(cycles, *weight);
    for (size_t i = 0; i < count; i++) {
        struct stack_node node = stacks->nodes.items[i];
        copies[i] = stacks_child(stacks, node.parent == STACKS_ROOT ? root : copies[node.parent],
                                 node.frame);
        uint64_t weight = stacks->events.items[0].weights.items[i];
        uint64_t share = scale(time, weight, cycles);
        add_time(stacks, TIME_USER, copies[i], share);
        time -= share;
        cycles -= weight;
    }
    add_time(stacks, TIME_USER, root, time);
    free(copies);
}

static void add_path(struct rebuilding *rebuilding, uint64_t time) {
    struct stacks *stacks = rebuilding->stacks;
    const struct profile *profile = rebuilding->profile;
    uint32_t node = root_frame(stacks, rebuilding->kind);
    for (size_t i = rebuilding->depth; i--;)
        node = stacks_child(stacks, node, stacks_function(stacks, profile, rebuilding->path[i]));
    add_time(stacks, rebuilding->kind, node, time);
}

static bool object_is_on_path(const struct rebuilding *rebuilding, uint32_t function) {
    const struct profile_function *functions = rebuilding->profile->functions.items;
    for (size_t i = 0; i < rebuilding->depth && rebuilding->owners[function] != CODE_SYSTEM; i++)
        if (functions[rebuilding->path[i]].object == functions[function].object)
            return true;
    return false;
}

struct callers {
    ARRAY(const struct call_edge *) edges;
};

/* The C library calls back the object that called it: each program's main is reached from its own
 * start-up code. So there, callers from an object that is on the path rule out the others. */
static struct callers possible_callers(const struct rebuilding *rebuilding, uint32_t function) {
    const struct call_graph *graph = &rebuilding->graph;
    struct callers callers = {0};
    bool calls_back = false;
    for (uint32_t i = graph->callers.first[function]; i < graph->callers.first[function + 1]; i++) {
        const struct call_edge *edge = &graph->edges.items[graph->callers.edges[i]];
        if (rebuilding->is_on_path[edge->caller] || !edge->costs[rebuilding->kind])
            continue;
        bool is_known = rebuilding->owners[function] == CODE_SYSTEM &&
                        object_is_on_path(rebuilding, edge->caller);
        if (is_known && !calls_back)
            callers.edges.count = 0;
        calls_back |= is_known;
        if (is_known == calls_back)
            ARRAY_PUSH(&callers.edges, edge);
    }
    return callers;
}

/* Shares time among a function's callers. Shares that would be too fine go to the costliest. */
// NOLINTNEXTLINE(misc-no-recursion): the depth is at most DEEPEST_STACK
static void climb(struct rebuilding *rebuilding, uint32_t function, uint64_t time) {
    enum time_kind kind = rebuilding->kind;
    rebuilding->path[rebuilding->depth++] = function;
    rebuilding->is_on_path[function] = true;
    struct callers callers = {0};
    if (rebuilding->depth < DEEPEST_STACK)
        callers = possible_callers(rebuilding, function);
    const struct call_edge *costliest = NULL;
    uint64_t whole = 0, left = time;
    ARRAY_EACH (const struct call_edge *, edge, &callers.edges) {
        whole = cost_add(whole, (*edge)->costs[kind]);
        if (!costliest || (*edge)->costs[kind] > costliest->costs[kind])
            costliest = *edge;
    }
    ARRAY_EACH (const struct call_edge *, edge, &callers.edges) {
        uint64_t share = scale(time, (*edge)->costs[kind], whole);
        if (*edge != costliest && share > rebuilding->graph.totals[kind] / FINEST_PART) {
            climb(rebuilding, (*edge)->caller, share);
            left -= share;
        }
    }
    if (costliest)
        climb(rebuilding, costliest->caller, left);
    else
        add_path(rebuilding, left);
    ARRAY_FREE(&callers.edges);
    rebuilding->is_on_path[function] = false;
    rebuilding->depth--;
}

void stacks_add_times(struct stacks *stacks, const struct profile *profile) {
    if (!time_split_total(time_of_threads(profile)))
        return;
    struct rebuilding *rebuilding = memory_allocate(1, sizeof *rebuilding);
    rebuilding->stacks = stacks;
    rebuilding->profile = profile;
    rebuilding->is_on_path = memory_allocate(profile->functions.count + 1, sizeof(bool));
    rebuilding->owners = classify_functions(profile);
    if (!stacks->events.count)
        stacks_event(stacks, "Cycles");
    for (enum time_kind kind = 0; kind < TIME_KINDS; kind++) {
        metrics_add(&rebuilding->metrics, profile, KINDS[kind].event);
        stacks_event(stacks, KINDS[kind].event);
    }
    struct call_graph *graph = &rebuilding->graph;
    call_graph_build(graph, profile, &rebuilding->metrics);
    add_user_time(stacks, graph->totals[TIME_USER]);
    for (rebuilding->kind = TIME_KERNEL; rebuilding->kind < TIME_KINDS; rebuilding->kind++)
        for (uint32_t function = 0; function < graph->node_count; function++)
            if (graph->nodes[function].self[rebuilding->kind])
                climb(rebuilding, function, graph->nodes[function].self[rebuilding->kind]);
    call_graph_free(graph);
    free(rebuilding->is_on_path);
    free(rebuilding->owners);
    free(rebuilding);
}
