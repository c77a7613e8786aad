/* Finds the copies that may run inside each other, and names all; see inlined_copies.h. */
#include "reports/builder/inlined_copies.h"

#include "reports/base/inlined_name.h"
#include "reports/builder/reachability.h"

#define NO_QUESTION UINT32_MAX

/* All copies of one original in one host. */
struct group {
    uint32_t original, host;
    uint32_t function;
    uint32_t costs;    /* its row in call_costs plus one, if it makes real calls */
    uint32_t question; /* whether its calls lead back to its host */
    bool is_nested, is_recursive;
};

struct family {
    uint32_t group_count;
    uint32_t question; /* whether the calls of its groups lead to the host of any */
    uint32_t function; /* of the groups that are not nested, plus one */
};

struct grouping {
    struct copies *copies;
    struct profile *profile;
    const struct profile_part *part;
    ARRAY(struct group) groups;
    uint32_t *group_of_copy;
    struct family *families; /* by original */
    uint64_t *call_costs;    /* the inclusive costs of the groups that make real calls */
    uint64_t *host_costs;    /* the sum of the calls into each function */
    uint32_t question_count;
};

static struct group *group_of(const struct grouping *grouping, uint32_t copy) {
    return &grouping->groups.items[grouping->group_of_copy[copy]];
}

static void form_groups(struct grouping *grouping) {
    const struct copies *copies = grouping->copies;
    /* Copies come host by host, so most belong to their original's latest group. */
    uint32_t *latest = memory_allocate(copies->originals.count, sizeof *latest);
    struct map index = {0};
    for (uint32_t i = 0; i < copies->all.count; i++) {
        struct copy copy = copies->all.items[i];
        struct family *family = &grouping->families[copy.original];
        uint32_t *group = &latest[copy.original];
        if (!family->group_count || grouping->groups.items[*group].host != copy.host)
            *group = map_intern(&index, copy.original, copy.host, (uint32_t)grouping->groups.count);
        if (*group == grouping->groups.count) {
            ARRAY_PUSH(&grouping->groups,
                       (struct group){copy.original, copy.host, .question = NO_QUESTION});
            family->group_count++;
            family->question = NO_QUESTION;
        }
        grouping->group_of_copy[i] = *group;
    }
    map_free(&index);
    free(latest);
}

static uint64_t *costs_of(const struct grouping *grouping, const struct group *group) {
    return grouping->call_costs + (group->costs - 1) * grouping->profile->event_count;
}

static void sum_costs(struct grouping *grouping) {
    const struct copies *copies = grouping->copies;
    const struct profile *profile = grouping->profile;
    size_t width = profile->event_count;
    uint32_t row_count = 0;
    ARRAY_EACH (const struct copy_call, call, &copies->calls) {
        for (uint32_t copy = call->copy; copy != NO_COPY; copy = copies->all.items[copy].outer)
            if (!group_of(grouping, copy)->costs)
                group_of(grouping, copy)->costs = ++row_count;
    }
    grouping->call_costs = memory_allocate(row_count * width, sizeof(uint64_t));
    for (uint32_t i = 0; i < copies->all.count; i++)
        if (group_of(grouping, i)->costs)
            packed_add(profile_packed(profile, copies->all.items[i].values),
                       costs_of(grouping, group_of(grouping, i)));
    grouping->host_costs = memory_allocate(profile->functions.count * width, sizeof(uint64_t));
    ARRAY_EACH (const struct profile_call, call, &grouping->part->calls)
        packed_add(profile_packed(profile, call->values),
                   grouping->host_costs + call->callee * width);
}

static bool costs_more_than_host(const struct grouping *grouping, const struct group *group) {
    size_t width = grouping->profile->event_count;
    const uint64_t *own = costs_of(grouping, group);
    const uint64_t *host = grouping->host_costs + group->host * width;
    for (size_t i = 0; i < width && host[0]; i++)
        if (own[i] > host[i])
            return true;
    return false;
}

static void pose_questions(struct grouping *grouping, reach_points *goals) {
    ARRAY_EACH (struct group, group, &grouping->groups) {
        struct family *family = &grouping->families[group->original];
        if (group->costs && family->group_count > 1 && family->question == NO_QUESTION)
            family->question = grouping->question_count++;
        if (group->costs && costs_more_than_host(grouping, group)) {
            group->question = grouping->question_count++;
            ARRAY_PUSH(goals,
                       (struct reach_point){group->question, group->host, &group->is_recursive});
        }
    }
    ARRAY_EACH (struct group, group, &grouping->groups) {
        uint32_t question = grouping->families[group->original].question;
        if (question != NO_QUESTION)
            ARRAY_PUSH(goals, (struct reach_point){question, group->host, &group->is_nested});
    }
}

static void find_nesting(struct grouping *grouping) {
    const struct copies *copies = grouping->copies;
    reach_points starts = {0}, goals = {0};
    pose_questions(grouping, &goals);
    ARRAY_EACH (const struct copy_call, call, &copies->calls) {
        for (uint32_t copy = call->copy; copy != NO_COPY; copy = copies->all.items[copy].outer) {
            const struct group *group = group_of(grouping, copy);
            uint32_t questions[] = {group->question, grouping->families[group->original].question};
            for (size_t i = 0; i < LENGTH_OF(questions); i++)
                if (questions[i] != NO_QUESTION)
                    ARRAY_PUSH(&starts, (struct reach_point){questions[i], call->callee, NULL});
        }
    }
    reachability_answer(grouping->profile, grouping->part, &starts, &goals);
    ARRAY_FREE(&starts);
    ARRAY_FREE(&goals);
}

/* If a host calls itself through another function, the cost of that call includes the host's other
 * calls, so the sums are too high by an unknown amount. They are scaled down to the host's cost. */
static void limit_to_host(struct grouping *grouping, struct copy *copy, const struct group *group) {
    struct profile *profile = grouping->profile;
    const uint64_t *sums = costs_of(grouping, group);
    const uint64_t *limits = grouping->host_costs + group->host * profile->event_count;
    uint64_t values[PROFILE_MAX_EVENTS];
    profile_unpack(profile, copy->values, values);
    for (size_t i = 0; i < profile->event_count; i++)
        if (sums[i] > limits[i])
            values[i] = (uint64_t)((unsigned __int128)values[i] * limits[i] / sums[i]);
    copy->values = profile_pack(profile, values);
}

static void name_group(struct grouping *grouping, struct group *group) {
    struct profile *profile = grouping->profile;
    struct family *family = &grouping->families[group->original];
    if (!group->is_nested && family->function) {
        group->function = family->function - 1;
        return;
    }
    const struct original *original = &grouping->copies->originals.items[group->original];
    struct profile_function host = profile->functions.items[group->host];
    char *name =
        inlined_name(original->name, group->is_nested ? profile_text(profile, host.name) : NULL);
    group->function =
        profile_add_function(profile, (struct profile_function){profile_string(profile, name),
                                                                original->file, host.object});
    free(name);
    if (!group->is_nested)
        family->function = group->function + 1;
}

void copies_name(struct copies *copies, struct profile *profile, const struct profile_part *part) {
    struct grouping grouping = {
        .copies = copies,
        .profile = profile,
        .part = part,
        .group_of_copy = memory_resize(NULL, copies->all.count, sizeof(uint32_t)),
        .families = memory_allocate(copies->originals.count, sizeof(struct family))};
    form_groups(&grouping);
    sum_costs(&grouping);
    find_nesting(&grouping);
    ARRAY_EACH (struct group, group, &grouping.groups)
        name_group(&grouping, group);
    for (uint32_t i = 0; i < copies->all.count; i++) {
        const struct group *group = group_of(&grouping, i);
        copies->all.items[i].function = group->function;
        if (group->is_recursive)
            limit_to_host(&grouping, &copies->all.items[i], group);
    }
    ARRAY_FREE(&grouping.groups);
    free(grouping.call_costs);
    free(grouping.host_costs);
    free(grouping.group_of_copy);
    free(grouping.families);
}
