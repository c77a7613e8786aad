/* The branch predictors behind the inline filters. Directions are predicted in
 * isa/models/directions.h. Targets are predicted here in the same way, by tables that are indexed
 * by ever longer histories, as in Seznec's ITTAGE.
 *
 * Runs in the runtime whenever a branch's filter entry does not hold its verdict. */
#include "tools/model/machine.h"

/* The bits of history that each table uses. */
static const uint64_t target_paths[TAGGED_TABLES] = {(1U << 10) - 1, (1U << 26) - 1, UINT64_MAX};

enum { TARGET_PAUSE = 4, CONFIDENCE_MAX = 3, TARGET_TAG = 0xfffc };

static inline int step_within(int value, bool up, int low, int high) {
    return value + (up & (value < high)) - (!up & (value > low));
}

struct outcome machine_conditional(struct machine *machine, uint64_t branch, bool taken) {
    struct filters *filters = machine->filters;
    uint8_t *filter =
        &filters->branches[filter_index(filters->history, branch, BRANCH_FILTER_BITS)];
    unsigned verdict = branch_verdict(branch, taken);
    return *filter != verdict && directions_learn(&filters->directions, filters->history,
                                                  branch_key(branch), filter, verdict)
               ? machine_mispredict(machine)
               : (struct outcome){0};
}

/* A target is replaced only once wrong predictions have used up its confidence. */
static inline void train_target(struct target_entry *entry, uint16_t verdict) {
    int confidence = entry->tag_and_confidence & CONFIDENCE_MAX;
    bool right = entry->verdict == verdict;
    entry->verdict = confidence ? entry->verdict : verdict;
    entry->tag_and_confidence = (uint16_t)((entry->tag_and_confidence & TARGET_TAG) |
                                           step_within(confidence, right, 0, CONFIDENCE_MAX));
}

struct outcome machine_indirect(struct machine *machine, uint64_t branch, uint64_t target) {
    uint64_t history = machine->filters->history;
    uint16_t *filter =
        &machine->filters->targets[filter_index(history, branch, TARGET_FILTER_BITS)];
    uint16_t verdict = target_verdict(target);
    unsigned filtered = *filter;
    if (filtered == verdict)
        return (struct outcome){0};

    struct target_entry *entries[1 + TAGGED_TABLES];
    unsigned tags[1 + TAGGED_TABLES];
    unsigned hits = 1;
    entries[0] = &machine->last_targets[address_hash(branch) >> (32 - LAST_TARGET_BITS)];
#pragma GCC unroll 4
    for (unsigned table = 0; table < TAGGED_TABLES; table++) {
        uint64_t hash = path_hash(history & target_paths[table], branch_key(branch));
        struct target_entry *entry =
            &machine->targets[table][path_slot(hash, machine->target_mask)];
        entries[1 + table] = entry;
        tags[1 + table] = path_tag(hash) & TARGET_TAG;
        hits |= (unsigned)((entry->tag_and_confidence & TARGET_TAG) == tags[1 + table])
                << (1 + table);
    }

    unsigned longer = 32 - (unsigned)__builtin_clz(hits);
    struct target_entry *provider = entries[longer - 1];
    bool right = provider->verdict == verdict;
    bool sure = provider->tag_and_confidence & CONFIDENCE_MAX;
    train_target(provider, verdict);
    if (right) {
        *filter = (uint16_t)filter_after_right(filtered, verdict, sure);
        return (struct outcome){0};
    }
    *filter = (uint16_t)filter_after_wrong(filtered, TARGET_PAUSE);

    for (unsigned table = longer; table <= TAGGED_TABLES; table++) {
        if (!(entries[table]->tag_and_confidence & CONFIDENCE_MAX)) {
            *entries[table] = (struct target_entry){verdict, (uint16_t)tags[table]};
            break;
        }
        entries[table]->tag_and_confidence--;
    }
    return (struct outcome){.events = 1U << EVENT_BIM, .ticks = machine->mispredict_ticks};
}
