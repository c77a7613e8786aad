/* Matches the functions of two profiles and orders their changes. See comparison.h. */
#include "reports/analysis/comparison.h"

#include "reports/analysis/address_names.h"
#include "reports/analysis/names.h"
#include "reports/base/text.h"

#include <ctype.h>
#include <string.h>

enum { BILLION = 1000000000 };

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

/* A function's copies, such as f and f.cold, become one. They usually call each other, so the
 * largest inclusive cost stands for all. */
static void add_side(struct comparison *comparison, enum side side,
                     const struct hot_spot_filter *filter, struct map *index) {
    const struct analysis *analysis = comparison->sides[side];
    size_t width = analysis->metrics.count;
    struct address_names other;
    address_names_build(&other, comparison->sides[!side]->profile);
    struct hot_spots spots;
    hot_spots_collect(&spots, analysis, BY_FUNCTION, filter);
    ARRAY_EACH (const struct hot_spot, row, &spots.rows) {
        struct change fresh = describe(comparison, side, row, &other);
        uint32_t at = map_intern(index, number_of(comparison, fresh.name),
                                 number_of(comparison, fresh.object) << 32 |
                                     number_of(comparison, fresh.file),
                                 (uint32_t)comparison->changes.count);
        if (at == comparison->changes.count) {
            fresh.costs[OLD] = comparison->costs + SIDES * width * at;
            fresh.costs[NEW] = fresh.costs[OLD] + width;
            ARRAY_PUSH(&comparison->changes, fresh);
        }
        struct change *change = &comparison->changes.items[at];
        uint64_t *costs = change->costs[side];
        change->is_in[side] = true;
        change->calls[side] = cost_add(change->calls[side], row->calls);
        for (size_t i = 0; i < width; i++)
            costs[i] = comparison->inclusive ? cost_max(costs[i], row->inclusive[i])
                                             : cost_add(costs[i], row->self[i]);
    }
    hot_spots_free(&spots);
    address_names_free(&other);
}

static bool is_only_in(const struct change *change, enum side side) {
    return change->is_in[side] && !change->is_in[!side];
}

enum { BY_OBJECT_NAME = 1, BY_FILE_NAME = 2 };

static void match_leftovers(struct comparison *comparison, unsigned criteria) {
    struct map candidates[SIDES] = {0};
    ARRAY(uint64_t) keys = {0};
    struct change *changes = comparison->changes.items;
    for (uint32_t i = 0; i < comparison->changes.count; i++) {
        const char *object = criteria & BY_OBJECT_NAME ? text_base_name(changes[i].object) : "";
        const char *file = criteria & BY_FILE_NAME ? text_base_name(changes[i].file) : "";
        uint64_t name = number_of(comparison, changes[i].name);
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
        if (new != i / 2 || old >= AMBIGUOUS)
            continue;
        changes[new].costs[OLD] = changes[old].costs[OLD];
        changes[new].calls[OLD] = changes[old].calls[OLD];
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

    size_t kept = 0;
    ARRAY_EACH (struct change, change, &comparison->changes) {
        if ((change->is_in[OLD] || change->is_in[NEW]) &&
            memcmp(change->costs[OLD], change->costs[NEW], width * sizeof(uint64_t)) != 0)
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

/* The percentage is kept as whole numbers, since rounding could make growth of exactly 0.1% exceed
 * a limit of 0.1%. */
bool gate_parse_percent(struct gate *gate) {
    uint64_t unit = BILLION / 100, digits = 0;
    const char *at = gate->percent;
    for (gate->billionths = 0; isdigit((unsigned char)*at) && digits < 9; at++, digits++)
        gate->billionths = gate->billionths * 10 + (uint64_t)(*at - '0') * unit;
    if (*at == '.') {
        for (at++; isdigit((unsigned char)*at); at++, digits++) {
            unit /= 10;
            gate->billionths += (uint64_t)(*at - '0') * unit;
        }
    }
    return digits && (!*at || strcmp(at, "%") == 0);
}

bool gate_fails(const struct gate *gate) {
    uint64_t old = gate->totals[OLD], new = gate->totals[NEW];
    return new > old &&
           (unsigned __int128)(new - old) * BILLION > (unsigned __int128)old * gate->billionths;
}
