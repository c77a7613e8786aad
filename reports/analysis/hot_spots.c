/* Sums a profile's costs into rows, and orders them. See hot_spots.h. */
#include "reports/analysis/hot_spots.h"

#include "reports/analysis/call_groups.h"
#include "reports/analysis/names.h"
#include "reports/analysis/nested_lines.h"

#include <string.h>

#define GROUPING_NAME(id, name) name,
const char *const GROUPING_NAMES[GROUPING_COUNT + 1] = {GROUPINGS(GROUPING_NAME)};

enum verdict { UNTESTED, PASSES, FAILS };

struct collection {
    struct hot_spots *spots;
    const struct analysis *analysis;
    const struct hot_spot_filter *filter;
    bool *keeps_function;   /* by its name and object */
    uint8_t *file_verdicts; /* by string */
    struct map row_index;
};

static bool keeps_file(struct collection *collection, uint32_t file) {
    uint8_t *verdict = &collection->file_verdicts[file];
    if (*verdict == UNTESTED)
        *verdict = name_passes_filter(name_shown(collection->analysis->profile, file),
                                      collection->filter->file)
                       ? PASSES
                       : FAILS;
    return *verdict == PASSES;
}

static void filter_functions(struct collection *collection) {
    const struct profile *profile = collection->analysis->profile;
    const struct hot_spot_filter *filter = collection->filter;
    const enum name_match *other_matches = collection->analysis->other_matches;
    for (size_t i = 0; i < profile->functions.count; i++) {
        const struct profile_function *function = &profile->functions.items[i];
        collection->keeps_function[i] =
            (!filter->functions || filter->functions[i]) &&
            (name_function_passes_filter(name_shown(profile, function->name), filter->function) ||
             (other_matches && other_matches[i])) &&
            name_passes_filter(name_shown(profile, function->object), filter->object);
    }
}

static void collect_functions(struct collection *collection) {
    const struct analysis *analysis = collection->analysis;
    for (uint32_t i = 0; i < analysis->graph.node_count; i++) {
        const struct call_node *node = &analysis->graph.nodes[i];
        uint32_t file = analysis->profile->functions.items[i].file;
        if (node->has_run && collection->keeps_function[i] && keeps_file(collection, file))
            ARRAY_PUSH(&collection->spots->rows,
                       (struct hot_spot){.function = i,
                                         .position.file = file,
                                         .self = node->self,
                                         .inclusive = node->inclusive,
                                         .calls = node->calls,
                                         .is_approximate = node->is_approximate});
    }
}

struct row_key {
    uint64_t first, second;
};

/* Code that has no line or no address is kept apart by function. */
static struct row_key key_of(const struct collection *collection, const struct hot_spot *place) {
    const uint64_t by_function = UINT64_C(1) << 32; /* above every string */
    struct profile_position position = place->position;
    switch (collection->spots->grouping) {
    case BY_OBJECT:
        return (struct row_key){hot_spot_function(collection->analysis, place)->object, 0};
    case BY_FILE:
        return (struct row_key){position.file, 0};
    case BY_THREAD:
        return (struct row_key){(uint32_t)place->owner.pid, (uint32_t)place->owner.tid};
    case BY_PROCESS:
        return (struct row_key){(uint32_t)place->owner.pid, place->owner.command};
    case BY_SYSTEM_CALL:
        return (struct row_key){place->owner.name, 0};
    case BY_LINE:
        if (position.file && position.line && !collection->filter->keeps_functions_apart)
            return (struct row_key){position.file, position.line};
        break;
    default:
        if (position.address)
            return (struct row_key){hot_spot_function(collection->analysis, place)->object,
                                    position.address};
    }
    return (struct row_key){by_function | place->function,
                            (uint64_t)position.file << 32 | position.line};
}

/* Adding another row moves this one and its costs. */
static struct hot_spot *find_row(struct collection *collection, struct hot_spot place) {
    struct hot_spots *spots = collection->spots;
    size_t width = collection->analysis->metrics.count;
    struct row_key key = key_of(collection, &place);
    uint32_t index =
        map_intern(&collection->row_index, key.first, key.second, (uint32_t)spots->rows.count);
    if (index == spots->rows.count) {
        ARRAY_PUSH(&spots->rows, place);
        for (size_t i = 0; i < 2 * width; i++)
            ARRAY_PUSH(&spots->costs, 0);
    }
    struct hot_spot *row = &spots->rows.items[index];
    row->is_shared |= row->function != place.function;
    row->self = spots->costs.items + 2 * width * index;
    row->inclusive = row->self + width;
    return row;
}

/* Returns NULL if the place is filtered out. */
static struct hot_spot *row_for(struct collection *collection, struct hot_spot place) {
    if (!collection->keeps_function[place.function] || !keeps_file(collection, place.position.file))
        return NULL;
    return find_row(collection, place);
}

/* Returns whether these costs are the largest that the row has had. */
static bool add_self_costs(const struct analysis *analysis, struct hot_spot *row, uint32_t values) {
    uint64_t before = row->self[0];
    metrics_accumulate(&analysis->metrics, analysis->profile, values, row->self);
    if (row->self[0] - before <= row->largest_cost)
        return false;
    row->largest_cost = row->self[0] - before;
    return true;
}

/* Returns false if the part's rows must come from its costs instead. */
static bool collect_subtotals(struct collection *collection, const struct profile_part *part) {
    enum grouping grouping = collection->spots->grouping;
    enum subtotal_kind kind = grouping == BY_SYSTEM_CALL ? SUBTOTAL_SYSTEM_CALL : SUBTOTAL_THREAD;
    if (!grouping_has_subtotals(grouping) || !filter_is_empty(collection->filter))
        return false;
    ARRAY_EACH (const struct profile_subtotal, subtotal, &part->subtotals) {
        if (subtotal->kind != kind)
            continue;
        struct hot_spot *row =
            find_row(collection, (struct hot_spot){.owner = *subtotal, .is_shared = true});
        if (add_self_costs(collection->analysis, row, subtotal->values))
            row->owner = *subtotal;
    }
    return grouping == BY_SYSTEM_CALL || profile_has_subtotals(part, kind);
}

static void collect_calls(struct collection *collection, const struct profile_part *part) {
    const struct analysis *analysis = collection->analysis;
    ARRAY_EACH (const struct profile_call, call, &part->calls) {
        /* An inlined call is made by a line, but not by any instruction. */
        if (collection->spots->grouping != BY_LINE &&
            analysis->graph.nodes[call->callee].is_inlined)
            continue;
        struct hot_spot *row = row_for(
            collection, (struct hot_spot){.function = call->caller, .position = call->site});
        if (!row)
            continue;
        row->calls = cost_add(row->calls, call->count);
        row->is_approximate |= analysis->graph.nodes[call->caller].is_recursive || row->is_shared;
        if (call->caller != call->callee)
            metrics_accumulate(&analysis->metrics, analysis->profile, call->values, row->inclusive);
    }
}

/* Takes a cost out of the calls of its line, since the line has it by itself too. */
static void count_once(void *context, uint32_t function, struct profile_position position,
                       uint32_t values) {
    struct collection *collection = context;
    const struct analysis *analysis = collection->analysis;
    struct hot_spot *row =
        row_for(collection, (struct hot_spot){.function = function, .position = position});
    uint64_t costs[METRICS_MAX] = {0};
    metrics_accumulate(&analysis->metrics, analysis->profile, values, costs);
    for (size_t i = 0; row && i < analysis->metrics.count; i++)
        row->inclusive[i] -= cost_min(row->inclusive[i], costs[i]);
}

static bool groups_code(enum grouping grouping) {
    return grouping == BY_LINE || grouping == BY_BLOCK || grouping == BY_INSTRUCTION;
}

static void collect_part(struct collection *collection, const struct profile_part *part) {
    const struct analysis *analysis = collection->analysis;
    enum grouping grouping = collection->spots->grouping;
    int counter = grouping == BY_INSTRUCTION ? profile_find_event(analysis->profile, "Ir") : -1;
    if (collect_subtotals(collection, part))
        return;
    struct profile_subtotal owner = {
        .pid = part->pid, .tid = part->tid, .name = part->name, .command = part->command};
    ARRAY_EACH (const struct profile_cost, cost, &part->costs) {
        struct hot_spot *row = row_for(collection, (struct hot_spot){.function = cost->function,
                                                                     .position = cost->position,
                                                                     .owner = owner});
        if (!row)
            continue;
        if (add_self_costs(analysis, row, cost->values)) {
            row->function = cost->function;
            row->position = cost->position;
        }
        if (counter >= 0)
            row->executions += profile_value(analysis->profile, cost->values, (size_t)counter);
    }
    if (groups_code(grouping))
        collect_calls(collection, part);
    if (grouping == BY_LINE && !collection->filter->keeps_functions_apart)
        nested_lines_visit(part, &(struct nested_lines_visitor){&analysis->graph,
                                                                collection->keeps_function,
                                                                collection, count_once});
}

/* An object or a file includes whatever its functions call. */
static void include_callees(struct collection *collection) {
    const struct analysis *analysis = collection->analysis;
    struct hot_spots *spots = collection->spots;
    bool by_object = spots->grouping == BY_OBJECT;
    uint32_t *row_of_function = memory_allocate(analysis->graph.node_count + 1, sizeof(uint32_t));
    for (uint32_t i = 0; i < analysis->graph.node_count; i++) {
        const struct profile_function *function = &analysis->profile->functions.items[i];
        bool kept = collection->keeps_function[i] && keeps_file(collection, function->file);
        uint32_t key = by_object ? function->object : function->file;
        row_of_function[i] = kept ? map_get(&collection->row_index, key, 0) : MAP_ABSENT;
    }
    call_groups_measure(&analysis->graph, row_of_function, spots->rows.items, spots->rows.count);
    free(row_of_function);
}

void hot_spot_limit(struct hot_spot *row, const struct analysis *analysis) {
    const uint64_t *limits =
        row->is_shared ? analysis->graph.totals : analysis->graph.nodes[row->function].inclusive;
    for (size_t i = 0; i < analysis->metrics.count; i++)
        row->inclusive[i] = cost_min(row->inclusive[i], limits[i]);
}

static void collect_rows(struct collection *collection) {
    const struct analysis *analysis = collection->analysis;
    struct hot_spots *spots = collection->spots;
    size_t width = analysis->metrics.count;
    ARRAY_EACH (struct profile_part *const, part, &analysis->profile->parts)
        collect_part(collection, *part);
    for (size_t i = 0; i < spots->rows.count; i++) {
        struct hot_spot *row = &spots->rows.items[i];
        row->self = spots->costs.items + 2 * width * i;
        row->inclusive = row->self + width;
        costs_add(row->inclusive, row->self, width);
        hot_spot_limit(row, analysis);
        if (spots->grouping == BY_SYSTEM_CALL) /* a file may claim more than its totals */
            memcpy(row->self, row->inclusive, width * sizeof *row->self);
    }
    if (spots->grouping == BY_OBJECT || spots->grouping == BY_FILE)
        include_callees(collection);
}

void hot_spots_collect(struct hot_spots *spots, const struct analysis *analysis,
                       enum grouping grouping, const struct hot_spot_filter *filter) {
    const struct profile *profile = analysis->profile;
    *spots = (struct hot_spots){.grouping = grouping};
    ARRAY_RESERVE(&spots->rows, 1); /* so that even no rows have an address */
    struct collection collection = {
        .spots = spots,
        .analysis = analysis,
        .filter = filter,
        .keeps_function = memory_allocate(profile->functions.count + 1, sizeof(bool)),
        .file_verdicts = memory_allocate(profile->strings.texts.count + 1, 1),
    };
    filter_functions(&collection);
    if (grouping == BY_FUNCTION)
        collect_functions(&collection);
    else
        collect_rows(&collection);
    free(collection.keeps_function);
    free(collection.file_verdicts);
    map_free(&collection.row_index);
}

struct hot_spot call_edge_row(const struct analysis *analysis, const struct call_edge *edge,
                              bool caller) {
    uint32_t function = caller ? edge->caller : edge->callee;
    return (struct hot_spot){.function = function,
                             .position.file = analysis->profile->functions.items[function].file,
                             .inclusive = edge->costs,
                             .calls = edge->count};
}

struct ordering {
    const struct analysis *analysis;
    bool inclusive, by_line;
};

static int compare_positions(const void *left, const void *right, void *context) {
    const struct ordering *ordering = context;
    const struct hot_spot *a = left, *b = right;
    if (!ordering->by_line && a->function != b->function) {
        uint32_t first = hot_spot_function(ordering->analysis, a)->object;
        uint32_t second = hot_spot_function(ordering->analysis, b)->object;
        if (first != second)
            return COMPARE(first, second);
    }
    if (!ordering->by_line && a->position.address != b->position.address)
        return COMPARE(a->position.address, b->position.address);
    if (a->position.file != b->position.file)
        return COMPARE(a->position.file, b->position.file);
    if (a->position.line != b->position.line)
        return COMPARE(a->position.line, b->position.line);
    return COMPARE(a->self, b->self);
}

static int compare_costs(const void *left, const void *right, void *context) {
    const struct ordering *ordering = context;
    const struct hot_spot *a = left, *b = right;
    size_t rank = ordering->analysis->metrics.rank;
    int by_self = COMPARE(b->self[rank], a->self[rank]);
    int by_inclusive = COMPARE(b->inclusive[rank], a->inclusive[rank]);
    if (by_self || by_inclusive)
        return by_inclusive && (ordering->inclusive || !by_self) ? by_inclusive : by_self;
    return compare_positions(left, right, context);
}

static void sort_rows(struct hot_spots *spots, const struct analysis *analysis, bool inclusive,
                      int (*compare)(const void *, const void *, void *)) {
    struct ordering ordering = {analysis, inclusive, spots->grouping == BY_LINE};
    qsort_r(spots->rows.items, spots->rows.count, sizeof(struct hot_spot), compare, &ordering);
}

void hot_spots_sort_by_cost(struct hot_spots *spots, const struct analysis *analysis,
                            bool inclusive) {
    sort_rows(spots, analysis, inclusive, compare_costs);
}

void hot_spots_sort_by_position(struct hot_spots *spots, const struct analysis *analysis) {
    sort_rows(spots, analysis, false, compare_positions);
}

void hot_spots_free(struct hot_spots *spots) {
    ARRAY_FREE(&spots->rows);
    ARRAY_FREE(&spots->costs);
}
