/* Matches the functions of two profiles and orders their changes. See comparison.h. */
#include "reports/analysis/comparison.h"

#include "reports/analysis/address_names.h"
#include "reports/analysis/names.h"
#include "reports/base/text.h"
#include "reports/inlined.h"

#include <string.h>

#define AMBIGUOUS (MAP_ABSENT - 1)

static const char *keep(struct comparison *comparison, const char *text, size_t size) {
    struct string_pool *strings = &comparison->strings;
    return string_pool_text(strings, string_pool_add_bytes(strings, text, size));
}

static uint64_t number_of(struct comparison *comparison, const char *text) {
    return string_pool_add(&comparison->strings, text);
}

static struct change describe(struct comparison *comparison, enum side side,
                              const struct hot_spot *row, struct address_names *other) {
    const struct profile *profile = comparison->sides[side]->profile;
    const struct profile_function *function = hot_spot_function(comparison->sides[side], row);
    const char *name = name_shown(profile, function->name);
    struct change change = {.name = keep(comparison, name, name_stable_length(name)),
                            .object = profile_text(profile, function->object),
                            .file = profile_text(profile, function->file)};
    if (name_is_address(name)) {
        struct shared_name shared = address_names_share(other, profile, function);
        change.name = keep(comparison, shared.name, shared.length);
        change.file = shared.file;
    }
    return change;
}

static uint32_t find_change(struct comparison *comparison, struct change fresh, struct map *index) {
    size_t width = comparison->sides[OLD]->metrics.count;
    uint32_t at =
        map_intern(index, number_of(comparison, fresh.name),
                   number_of(comparison, fresh.object) << 32 | number_of(comparison, fresh.file),
                   (uint32_t)comparison->changes.count);
    if (at == comparison->changes.count) {
        fresh.costs[OLD] = comparison->costs + SIDES * width * at;
        fresh.costs[NEW] = fresh.costs[OLD] + width;
        ARRAY_PUSH(&comparison->changes, fresh);
    }
    return at;
}

/* In the order in which a function's copies are added up. */
enum copy_kind { REAL_COPY, INLINED_COPY, NESTED_INLINED_COPY, COPY_KINDS };

static enum copy_kind kind_of(const struct analysis *analysis, const struct hot_spot *row) {
    const char *name = profile_text(analysis->profile, hot_spot_function(analysis, row)->name);
    const char *mark = inlined_mark(name);
    return !mark                                                    ? REAL_COPY
           : !strcmp(name + name_stable_length(name), INLINED_MARK) ? INLINED_COPY
                                                                    : NESTED_INLINED_COPY;
}

/* The cost of the calls between a function and the real copies of the same change. */
static uint64_t shared_cost(const struct call_graph *graph, uint32_t function, size_t metric,
                            const uint32_t *real_change, uint32_t change) {
    const struct call_edge_index *sides[] = {&graph->callers, &graph->callees};
    uint64_t cost = 0;
    for (size_t side = 0; side < LENGTH_OF(sides); side++) {
        for (uint32_t i = sides[side]->first[function]; i < sides[side]->first[function + 1]; i++) {
            const struct call_edge *edge = &graph->edges.items[sides[side]->edges[i]];
            if (real_change[side ? edge->callee : edge->caller] == change + 1)
                cost = cost_add(cost, edge->costs[metric]);
        }
    }
    return cost;
}

static bool are_copies(const struct profile *profile, uint32_t first, uint32_t second) {
    const char *a = name_shown(profile, profile->functions.items[first].name);
    const char *b = name_shown(profile, profile->functions.items[second].name);
    size_t length = name_stable_length(a);
    return profile->functions.items[first].object == profile->functions.items[second].object &&
           length == name_stable_length(b) && !strncmp(a, b, length);
}

/* Where only a function's outermost call carries cost, a caller whose calls cost nothing made them
 * all from within that function. */
static void add_usage(struct change *change, enum side side, const struct analysis *analysis,
                      uint32_t function) {
    const struct call_graph *graph = &analysis->graph;
    const struct call_node *node = &graph->nodes[function];
    struct usage *usage = &change->usage[side];
    if (!change->is_in[side] || node->self[0] > graph->nodes[usage->function].self[0])
        usage->function = function;
    usage->is_approximate |= node->is_approximate;
    for (uint32_t i = graph->callers.first[function]; i < graph->callers.first[function + 1]; i++) {
        const struct call_edge *edge = &graph->edges.items[graph->callers.edges[i]];
        if (are_copies(analysis->profile, edge->caller, function) ||
            (graph->outermost_calls && node->is_recursive && !edge->costs[0]))
            continue;
        usage->outer_calls = cost_add(usage->outer_calls, edge->count);
        usage->has_inlined_calls |= node->is_inlined;
    }
}

/* A function's copies, such as f, f.cold and f (inlined), become one. Most call each other, so the
 * largest inclusive cost stands for all. But where f was inlined it was not called, so those costs
 * add to the real f's. */
static void add_side(struct comparison *comparison, enum side side,
                     const struct hot_spot_filter *filter, struct map *index) {
    const struct analysis *analysis = comparison->sides[side];
    struct address_names other;
    address_names_build(&other, comparison->sides[!side]->profile);
    const struct call_graph *graph = &analysis->graph;
    uint32_t *real_change = memory_allocate(graph->node_count, sizeof *real_change); /* plus one */
    struct hot_spots spots;
    hot_spots_collect(&spots, analysis, BY_FUNCTION, filter);
    for (enum copy_kind kind = REAL_COPY; kind < COPY_KINDS; kind++) {
        ARRAY_EACH (const struct hot_spot, row, &spots.rows) {
            if (kind_of(analysis, row) != kind)
                continue;
            uint32_t at = find_change(comparison, describe(comparison, side, row, &other), index);
            struct change *change = &comparison->changes.items[at];
            uint64_t *costs = change->costs[side];
            real_change[row->function] = kind == REAL_COPY ? at + 1 : 0;
            if (comparison->is_complete)
                add_usage(change, side, analysis, row->function);
            change->is_in[side] = true;
            change->is_real[side] |= kind == REAL_COPY;
            change->calls[side] = cost_add(change->calls[side], row->calls);
            for (size_t i = 0; i < analysis->metrics.count; i++) {
                uint64_t cost = row->inclusive[i];
                if (comparison->inclusive && kind == INLINED_COPY) {
                    uint64_t shared = shared_cost(graph, row->function, i, real_change, at);
                    cost = cost_add(cost, costs[i] - cost_min(costs[i], shared));
                }
                costs[i] = comparison->inclusive
                               ? cost_max(costs[i], cost_min(cost, graph->totals[i]))
                               : cost_add(costs[i], row->self[i]);
            }
        }
    }
    hot_spots_free(&spots);
    address_names_free(&other);
    free(real_change);
}

static bool is_only_in(const struct change *change, enum side side) {
    return change->is_in[side] && !change->is_in[!side];
}

enum { BY_OBJECT_NAME = 1, BY_FILE_NAME = 2, BY_BARE_NAME = 4 };

/* gcc describes a C++ function that is local to its file without its signature, so once inlined it
 * has only this in common with its symbol: the name without return type, parameters, template
 * arguments and qualifiers. */
static uint64_t number_of_bare(struct comparison *comparison, const char *name) {
    char *bare = memory_copy_string(name), *out = bare;
    int depth = 0;
    for (const char *at = name; *at; at++) {
        bool opens = strchr("<([", *at), closes = strchr(">)]", *at);
        if (!depth && !opens && !closes)
            *out++ = *at;
        depth += opens - (closes && depth);
        if (!depth && *at == ')' && !strncmp(at + 1, " const", strlen(" const")))
            at += strlen(" const");
    }
    *out = 0;
    const char *space = strrchr(bare, ' ');
    uint64_t number = number_of(comparison, space ? space + 1 : bare);
    free(bare);
    return number;
}

static void match_leftovers(struct comparison *comparison, unsigned criteria) {
    struct map candidates[SIDES] = {0};
    ARRAY(uint64_t) keys = {0};
    struct change *changes = comparison->changes.items;
    for (uint32_t i = 0; i < comparison->changes.count; i++) {
        const char *object = criteria & BY_OBJECT_NAME ? text_base_name(changes[i].object) : "";
        const char *file = criteria & BY_FILE_NAME ? text_base_name(changes[i].file) : "";
        uint64_t name =
            (criteria & BY_BARE_NAME ? number_of_bare : number_of)(comparison, changes[i].name);
        uint64_t paths = number_of(comparison, object) << 32 | number_of(comparison, file);
        ARRAY_PUSH(&keys, name);
        ARRAY_PUSH(&keys, paths);
        for (enum side side = OLD; side < SIDES; side++)
            if (is_only_in(&changes[i], side) && map_intern(&candidates[side], name, paths, i) != i)
                map_set(&candidates[side], name, paths, AMBIGUOUS);
    }
    for (size_t i = 0; i < keys.count; i += 2) {
        uint32_t old = map_get(&candidates[OLD], keys.items[i], keys.items[i + 1]);
        uint32_t new = map_get(&candidates[NEW], keys.items[i], keys.items[i + 1]);
        if (new != i / 2 || old >= AMBIGUOUS ||
            (criteria & BY_BARE_NAME && changes[old].is_real[OLD] == changes[new].is_real[NEW]))
            continue;
        changes[new].is_real[OLD] = changes[old].is_real[OLD];
        changes[new].costs[OLD] = changes[old].costs[OLD];
        changes[new].calls[OLD] = changes[old].calls[OLD];
        changes[new].usage[OLD] = changes[old].usage[OLD];
        changes[new].is_in[OLD] = true;
        changes[old].is_in[OLD] = false;
    }
    ARRAY_FREE(&keys);
    map_free(&candidates[OLD]);
    map_free(&candidates[NEW]);
}

static int compare_changes(const void *left, const void *right, void *context) {
    size_t rank = *(const size_t *)context;
    const struct change *a = left, *b = right;
    int order = COMPARE(cost_distance(b->costs[OLD][rank], b->costs[NEW][rank]),
                        cost_distance(a->costs[OLD][rank], a->costs[NEW][rank]));
    order = order ? order : strcmp(a->name, b->name);
    return order ? order : COMPARE(a->costs[NEW], b->costs[NEW]);
}

void comparison_build(struct comparison *comparison, const struct hot_spot_filter *filter) {
    size_t width = comparison->sides[OLD]->metrics.count;
    size_t most =
        comparison->sides[OLD]->graph.node_count + comparison->sides[NEW]->graph.node_count;
    comparison->costs = memory_allocate(SIDES * width * most + 1, sizeof(uint64_t));
    struct map index = {0};
    add_side(comparison, OLD, filter, &index);
    add_side(comparison, NEW, filter, &index);
    map_free(&index);
    match_leftovers(comparison, BY_OBJECT_NAME | BY_FILE_NAME);
    match_leftovers(comparison, BY_OBJECT_NAME);
    match_leftovers(comparison, BY_FILE_NAME);
    match_leftovers(comparison, 0);
    match_leftovers(comparison, BY_BARE_NAME | BY_FILE_NAME);

    size_t kept = 0;
    ARRAY_EACH (struct change, change, &comparison->changes) {
        if (!change->is_real[OLD] && !change->is_real[NEW]) {
            char *marked = inlined_name(change->name, NULL);
            change->name = keep(comparison, marked, strlen(marked));
            free(marked);
        }
        if ((change->is_in[OLD] || change->is_in[NEW]) &&
            (comparison->is_complete ||
             memcmp(change->costs[OLD], change->costs[NEW], width * sizeof(uint64_t)) != 0))
            comparison->changes.items[kept++] = *change;
    }
    comparison->changes.count = kept;
    if (kept)
        qsort_r(comparison->changes.items, kept, sizeof(struct change), compare_changes,
                &(size_t){comparison->sides[OLD]->metrics.rank});
}

void comparison_free(struct comparison *comparison) {
    ARRAY_FREE(&comparison->changes);
    string_pool_free(&comparison->strings);
    free(comparison->costs);
}
