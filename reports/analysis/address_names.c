/* Indexes a profile's functions by address and by vtable slot; see address_names.h. */
#include "reports/analysis/address_names.h"

#include "reports/analysis/names.h"
#include "reports/base/text.h"

#include <string.h>

static uint64_t key_of(struct address_names *names, const char *text, size_t length) {
    return string_pool_add_bytes(&names->keys, text, length);
}

/* Without a build ID, which older Go programs lack, files of one name are taken for one build. */
static uint64_t build_key(struct address_names *names, const struct profile *profile,
                          uint32_t object) {
    uint32_t build_id = profile_build_id(profile, object);
    return string_pool_add(&names->keys, build_id ? profile_text(profile, build_id)
                                                  : text_base_name(profile_text(profile, object)));
}

void address_names_build(struct address_names *names, const struct profile *profile) {
    *names = (struct address_names){.profile = profile};
    uint64_t *builds = memory_allocate(profile->functions.count + 1, sizeof *builds);
    for (uint32_t i = 0; i < profile->functions.count; i++) {
        const char *name = profile_text(profile, profile->functions.items[i].name);
        size_t slot = name_slot_length(name), length = name_stable_length(name);
        if (!name_is_address(name))
            builds[i] = build_key(names, profile, profile->functions.items[i].object);
        if (!slot)
            continue;
        map_set(&names->by_name, key_of(names, name, length), 0, i);
        map_set(&names->by_name, key_of(names, name, slot), 0, i);
        map_set(&names->by_name, key_of(names, name + slot + 1, length - slot - 1), 0, i);
    }
    ARRAY_EACH (struct profile_part *const, part, &profile->parts) {
        ARRAY_EACH (const struct profile_call, call, &(*part)->calls) {
            if (builds[call->callee] && call->count)
                map_intern(&names->by_entry, builds[call->callee], call->target.address,
                           call->callee);
        }
    }
    free(builds);
}

void address_names_free(struct address_names *names) {
    string_pool_free(&names->keys);
    map_free(&names->by_name);
    map_free(&names->by_entry);
}

/* An address means nothing in another build. A program may have been renamed too, so the test is
 * whether the other run has this very build under any name. */
static bool was_rebuilt(const struct profile *profile, uint32_t object,
                        const struct profile *other) {
    const char *build_id = profile_text(profile, profile_build_id(profile, object));
    ARRAY_EACH (const struct profile_object, candidate, &other->objects) {
        if (strcmp(profile_text(other, candidate->build_id), build_id) == 0)
            return false;
    }
    return *build_id && other->objects.count;
}

static uint32_t find_name(struct address_names *names, const char *text, size_t length) {
    return map_get(&names->by_name, key_of(names, text, length), 0);
}

static struct shared_name name_of(const struct profile *profile,
                                  const struct profile_function *function) {
    const char *name = profile_text(profile, function->name);
    return (struct shared_name){name, name_stable_length(name),
                                profile_text(profile, function->file)};
}

struct shared_name address_names_share(struct address_names *other, const struct profile *profile,
                                       const struct profile_function *function) {
    static const char UNNAMED[] = "(unnamed code)";
    struct shared_name own = name_of(profile, function);
    size_t slot = name_slot_length(own.name);
    if (slot && find_name(other, own.name, own.length) != MAP_ABSENT)
        return own;
    if (slot && find_name(other, own.name, slot) != MAP_ABSENT)
        return (struct shared_name){own.name, slot, own.file};
    if (was_rebuilt(profile, function->object, other->profile))
        return (struct shared_name){UNNAMED, strlen(UNNAMED), ""};
    const char *digits = (const char *)memrchr(own.name, 'x', own.length) + 1;
    uint32_t better = map_get(&other->by_entry, build_key(other, profile, function->object),
                              strtoull(digits, NULL, 16));
    if (better == MAP_ABSENT && !slot)
        better = find_name(other, own.name, own.length);
    return better == MAP_ABSENT ? own
                                : name_of(other->profile, &other->profile->functions.items[better]);
}
