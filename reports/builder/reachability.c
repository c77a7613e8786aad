/* Spreads a bit for each question from callers to callees, for a batch of questions at a time. */
#include "reports/builder/reachability.h"

#include "reports/base/sort.h"

#include <string.h>

enum { WORDS = 8, BATCH = 64 * WORDS };

struct node {
    uint64_t bits[WORDS];
    bool is_queued;
};

struct graph {
    size_t count;
    struct node *nodes;
    uint32_t *first_callee, *callees; /* the callees of n are from first_callee[n] to [n + 1] */
    uint32_t *queue;                  /* a ring, which holds each node at most once */
    size_t head, tail;
};

static void list_callees(struct graph *graph, const struct profile_part *part) {
    uint32_t *last_caller = memory_allocate(graph->count, sizeof *last_caller); /* plus one */
    uint32_t listed = 0;
    const struct profile_call *calls = part->calls.items;
    for (size_t caller = 0, i = 0; caller < graph->count; caller++) {
        for (; i < part->calls.count && calls[i].caller == caller; i++) {
            if (last_caller[calls[i].callee] != caller + 1)
                graph->callees[listed++] = calls[i].callee;
            last_caller[calls[i].callee] = (uint32_t)caller + 1;
        }
        graph->first_callee[caller + 1] = listed;
    }
    free(last_caller);
}

static void enqueue(struct graph *graph, uint32_t node) {
    if (!graph->nodes[node].is_queued)
        graph->queue[graph->tail++ % graph->count] = node;
    graph->nodes[node].is_queued = true;
}

static void spread(struct graph *graph) {
    while (graph->head < graph->tail) {
        uint32_t caller = graph->queue[graph->head++ % graph->count];
        graph->nodes[caller].is_queued = false;
        struct node from = graph->nodes[caller];
        for (uint32_t i = graph->first_callee[caller]; i < graph->first_callee[caller + 1]; i++) {
            uint64_t *bits = graph->nodes[graph->callees[i]].bits, added = 0;
            for (size_t word = 0; word < WORDS; word++) {
                added |= from.bits[word] & ~bits[word];
                bits[word] |= from.bits[word];
            }
            if (added)
                enqueue(graph, graph->callees[i]);
        }
    }
}

static uint64_t *word_of(const struct graph *graph, const struct reach_point *point) {
    return &graph->nodes[point->function].bits[point->question % BATCH / 64];
}

void reachability_answer(const struct profile *profile, const struct profile_part *part,
                         reach_points *starts, reach_points *goals) {
    if (!starts->count)
        return;
    size_t count = profile->functions.count;
    struct graph graph = {.count = count,
                          .nodes = memory_resize(NULL, count, sizeof(struct node)),
                          .first_callee = memory_allocate(count + 1, sizeof(uint32_t)),
                          .callees = memory_resize(NULL, part->calls.count, sizeof(uint32_t)),
                          .queue = memory_resize(NULL, count, sizeof(uint32_t))};
    list_callees(&graph, part);
    ARRAY_SORT_BY_KEY(starts);
    ARRAY_SORT_BY_KEY(goals);
    const struct reach_point *start = starts->items;
    for (size_t next = 0, end = BATCH; next < goals->count; end += BATCH) {
        memset(graph.nodes, 0, count * sizeof *graph.nodes);
        for (; start < starts->items + starts->count && start->question < end; start++) {
            *word_of(&graph, start) |= UINT64_C(1) << start->question % 64;
            enqueue(&graph, start->function);
        }
        spread(&graph);
        for (; next < goals->count && goals->items[next].question < end; next++) {
            const struct reach_point *goal = &goals->items[next];
            *goal->answer = *word_of(&graph, goal) >> goal->question % 64 & 1;
        }
    }
    free(graph.nodes);
    free(graph.first_callee);
    free(graph.callees);
    free(graph.queue);
}
