/* A profile lists an inlined call at the lowest address of its code. So code is taken to belong to
 * the nearest call of its function below it, which errs only where two copies are interleaved. */
#include "reports/analysis/nested_lines.h"

#include "reports/base/sort.h"

/* A file may claim that inlined functions call each other in a circle. */
enum { DEEPEST_NESTING = 256 };

struct entry {
    uint64_t address;
    const struct profile_call *call;
};

struct entries {
    ARRAY(struct entry) all; /* the calls into one inlined function */
};

struct search {
    const struct nested_lines_visitor *visitor;
    struct entries *entries; /* by function */
    struct map calling_lines;
};

static void visit_if_nested(const struct search *search, uint32_t function,
                            struct profile_position position, uint32_t values) {
    const struct nested_lines_visitor *visitor = search->visitor;
    if (!search->entries[function].all.count ||
        map_get(&search->calling_lines, position.file, position.line) == MAP_ABSENT)
        return;
    uint64_t address = position.address;
    for (uint32_t inner = function, depth = 0; depth < DEEPEST_NESTING; depth++) {
        const struct entries *entries = &search->entries[inner];
        size_t rank = ARRAY_RANK(&entries->all, address);
        if (!rank)
            return;
        const struct profile_call *call = entries->all.items[rank - 1].call;
        if (call->site.file == position.file && call->site.line == position.line &&
            visitor->callers[call->caller]) {
            visitor->visit(visitor->context, function, position, values);
            return;
        }
        inner = call->caller;
        address = call->site.address;
    }
}

void nested_lines_visit(const struct profile_part *part,
                        const struct nested_lines_visitor *visitor) {
    const struct call_graph *graph = visitor->graph;
    struct search search = {
        visitor, memory_allocate(graph->node_count, sizeof(struct entries)), {0}};
    ARRAY_EACH (const struct profile_call, call, &part->calls) {
        if (graph->nodes[call->callee].is_inlined && call->site.file && call->site.line)
            map_set(&search.calling_lines, call->site.file, call->site.line, 0);
        if (graph->nodes[call->callee].is_inlined)
            ARRAY_PUSH(&search.entries[call->callee].all, (struct entry){call->site.address, call});
    }
    for (size_t i = 0; i < graph->node_count; i++)
        ARRAY_SORT_BY_KEY(&search.entries[i].all);
    ARRAY_EACH (const struct profile_cost, cost, &part->costs)
        visit_if_nested(&search, cost->function, cost->position, cost->values);
    ARRAY_EACH (const struct profile_call, call, &part->calls)
        visit_if_nested(&search, call->caller, call->site, call->values);
    for (size_t i = 0; i < graph->node_count; i++)
        ARRAY_FREE(&search.entries[i].all);
    free(search.entries);
    map_free(&search.calling_lines);
}
