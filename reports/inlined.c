/* Finds the hosts of inlined code by address, and folds the code into them; see inlined.h. */
#include "reports/inlined.h"

#include "reports/base/sort.h"

struct host_start {
    uint64_t address, function;
};

/* The addresses in one object at which a real function has a cost or a call. */
struct host_starts {
    ARRAY(struct host_start) all;
};

bool *profile_list_inlined(const struct profile *profile) {
    bool *is_inlined = memory_allocate(profile->functions.count, sizeof *is_inlined);
    for (uint32_t i = 0; i < profile->functions.count; i++)
        is_inlined[i] = function_is_inlined(profile, i);
    return is_inlined;
}

static void add_start(struct hosts *hosts, uint32_t function, uint64_t address) {
    if (hosts->is_inlined[function] || !address)
        return;
    uint32_t index = map_intern(&hosts->by_object, hosts->profile->functions.items[function].object,
                                0, (uint32_t)hosts->starts.count);
    if (index == hosts->starts.count)
        ARRAY_PUSH(&hosts->starts, (struct host_starts){0});
    ARRAY_PUSH(&hosts->starts.items[index].all, (struct host_start){address, function});
}

void hosts_find(struct hosts *hosts, const struct profile *profile,
                const struct profile_part *part) {
    *hosts = (struct hosts){.profile = profile, .is_inlined = profile_list_inlined(profile)};
    ARRAY_EACH (const struct profile_cost, cost, &part->costs)
        add_start(hosts, cost->function, cost->position.address);
    ARRAY_EACH (const struct profile_call, call, &part->calls)
        add_start(hosts, call->caller, call->site.address);
    ARRAY_EACH (struct host_starts, starts, &hosts->starts)
        ARRAY_SORT_BY_KEY(&starts->all);
}

uint32_t hosts_at(const struct hosts *hosts, uint32_t function, uint64_t address) {
    uint32_t index =
        hosts->is_inlined[function]
            ? map_get(&hosts->by_object, hosts->profile->functions.items[function].object, 0)
            : MAP_ABSENT;
    if (index == MAP_ABSENT)
        return function;
    const struct host_starts *starts = &hosts->starts.items[index];
    size_t rank = ARRAY_RANK(&starts->all, address);
    return rank ? (uint32_t)starts->all.items[rank - 1].function : function;
}

void hosts_free(struct hosts *hosts) {
    ARRAY_EACH (struct host_starts, starts, &hosts->starts)
        ARRAY_FREE(&starts->all);
    ARRAY_FREE(&hosts->starts);
    map_free(&hosts->by_object);
    free(hosts->is_inlined);
}

/* A call from inlined code back to its host may have been lent a unit of the first event, for
 * gprof2dot's sake. Once that is a plain recursive call, the costliest caller gets the unit back.
 */
static void repay_recursive_calls(struct profile *profile, struct profile_part *part) {
    struct profile_call **costliest = memory_allocate(profile->functions.count, sizeof *costliest);
    ARRAY_EACH (struct profile_call, call, &part->calls) {
        struct profile_call **best = &costliest[call->callee];
        if (call->caller != call->callee &&
            (!*best ||
             profile_value(profile, call->values, 0) > profile_value(profile, (*best)->values, 0)))
            *best = call;
    }
    ARRAY_EACH (struct profile_call, call, &part->calls) {
        struct profile_call *lender = costliest[call->callee];
        if (call->caller != call->callee || !lender || profile_value(profile, call->values, 0) != 1)
            continue;
        uint64_t values[PROFILE_MAX_EVENTS];
        profile_unpack(profile, lender->values, values);
        values[0]++;
        lender->values = profile_pack(profile, values);
        call->values = 0;
    }
    free((void *)costliest);
}

static void fold_part(struct profile *profile, struct profile_part *part) {
    struct hosts hosts;
    hosts_find(&hosts, profile, part);
    ARRAY_EACH (struct profile_cost, cost, &part->costs)
        cost->function = hosts_at(&hosts, cost->function, cost->position.address);
    size_t kept = 0;
    ARRAY_EACH (struct profile_call, call, &part->calls) {
        call->caller = hosts_at(&hosts, call->caller, call->site.address);
        if (!hosts.is_inlined[call->callee])
            part->calls.items[kept++] = *call;
    }
    part->calls.count = kept;
    repay_recursive_calls(profile, part);
    hosts_free(&hosts);
}

void profile_fold_inlined(struct profile *profile) {
    if (!profile_shows_inlined(profile))
        return;
    ARRAY_EACH (struct profile_part *, part, &profile->parts)
        fold_part(profile, *part);
    size_t kept = 0;
    ARRAY_EACH (const struct profile_note, note, &profile->notes) {
        if (strcmp(profile_text(profile, note->key), PROFILE_NOTE_INLINED) != 0)
            profile->notes.items[kept++] = *note;
    }
    profile->notes.count = kept;
}

void profiles_fold_to_match(struct profile *first, struct profile *second) {
    if (profile_shows_inlined(first) == profile_shows_inlined(second))
        return;
    profile_fold_inlined(first);
    profile_fold_inlined(second);
}
