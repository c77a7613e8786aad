/* The branch predictors behind the inline filters: a table indexed by address alone, overruled by
 * tagged tables indexed by ever longer paths, as in Seznec's TAGE and ITTAGE.
 *
 * Runs in the runtime whenever a filter entry does not hold the verdict. The tables never see what
 * a filter passes, so a contradicted entry stays off for a while: otherwise they would learn from
 * the exceptions alone and seem to predict them. */
#include "tools/sim/model/machine.h"

/* The history bits that each table uses, two for each taken branch. A filter uses 24. */
static const unsigned branch_history_bits[TAGGED_TABLES] = {12, 28, 64};
static const unsigned target_history_bits[TAGGED_TABLES] = {10, 26, 64};

/* The long pause outlasts the 20 branches by which the longest path exceeds a filter's. */
enum { LONGEST = TAGGED_TABLES - 1, SHORT_PAUSE = 1, LONG_PAUSE = 26, TARGET_PAUSE = 4 };
_Static_assert((int)LONG_PAUSE < (int)FILTER_PAUSES, "a pause must not look like a verdict");

/* A direction entry is a tag, a bit that protects it from eviction, and a counter from 0 to 7. The
 * counter is stored with WEAKLY_TAKEN flipped, so that zero-filled entries are undecided. */
enum { COUNTER_MAX = 7, WEAKLY_TAKEN = 4, SURE = 5, USEFUL = 8, BRANCH_TAG = 0xfff0 };
enum { CONFIDENCE_MAX = 3, TARGET_TAG = 0xfffc };

static inline uint64_t path_hash(uint64_t history, unsigned bits, uint64_t key) {
    return (history & UINT64_MAX >> (64 - bits)) * UINT64_C(0x9e3779b97f4a7c15) + key;
}

static inline size_t path_slot(uint64_t hash, uint32_t mask) {
    return hash >> 48 & mask;
}

static inline uint16_t path_tag(uint64_t hash) {
    return (uint16_t)(hash >> 32);
}

/* A filter entry is a verdict, or a count of right predictions still needed before it may be. */
ALWAYS_INLINE unsigned after_right(unsigned entry, unsigned verdict, bool sure) {
    return choose(entry - 1 < LONG_PAUSE, entry - 1, choose(sure, verdict, entry));
}

ALWAYS_INLINE unsigned after_wrong(unsigned entry, unsigned pause) {
    return choose(entry - pause <= LONG_PAUSE - pause, entry, pause);
}

static inline int step_within(int value, bool up, int low, int high) {
    return value + (up & (value < high)) - (!up & (value > low));
}

ALWAYS_INLINE size_t tagged_slot(uint64_t hash, uint32_t mask, size_t table) {
    return path_slot(hash, mask) + ((1 + table) << BRANCH_MAX_BITS);
}

ALWAYS_INLINE unsigned trained(unsigned entry, unsigned belief) {
    static const uint8_t changes[COUNTER_MAX + 1] = {1, 3, 1, 7, 1, 3, 1, 0}; /* XOR adds one */
    return entry ^ changes[belief];
}

struct outcome machine_predict(struct machine *machine, uint64_t key, uint32_t filter_index,
                               unsigned verdict) {
    uint8_t *filter = &machine->filters->branches[filter_index];
    uint64_t history = machine->filters->history;
    uint32_t mask = machine->branch_mask;
    uint16_t *entries = machine->branches;
    size_t by_address = path_slot(key, mask), slot = by_address;
    __builtin_prefetch(&entries[by_address]);
#pragma GCC unroll 4
    for (unsigned table = 0; table < TAGGED_TABLES; table++) {
        uint64_t hash = path_hash(history, branch_history_bits[table], key);
        size_t tagged = tagged_slot(hash, mask, table);
        slot = choose((uint16_t)(entries[tagged] ^ path_tag(hash)) < 16, tagged, slot);
    }
    uint16_t *provider = &entries[slot];

    /* Seen from the way that the branch went, a counter of 7 is sure of it and 0 of the other. */
    unsigned flip = WEAKLY_TAKEN - 1 + (verdict & 1), filtered = *filter;
    unsigned belief = (*provider ^ flip) & COUNTER_MAX;
    bool overruled = filtered == (verdict ^ 1);
    if ((belief >= WEAKLY_TAKEN) & !overruled) {
        unsigned useful = (~(entries[by_address] ^ flip) & WEAKLY_TAKEN) * (USEFUL / WEAKLY_TAKEN);
        *provider = (uint16_t)(trained(*provider, belief) | useful);
        *filter = (uint8_t)after_right(filtered, verdict, belief >= SURE);
        return (struct outcome){0};
    }

    /* The first table with a longer path than the one that predicts. */
    size_t longer = slot >> BRANCH_MAX_BITS;
    if (overruled & (longer > LONGEST)) {
        /* If even this path is sure of the other way, as at the end of a long loop, no path
         * foretells the exception, and there is nothing to learn. */
        *provider = (uint16_t)((belief ? trained(*provider, belief) : *provider) | USEFUL);
        *filter = belief ? LONG_PAUSE : SHORT_PAUSE;
        return belief >= WEAKLY_TAKEN ? (struct outcome){0} : machine_surprise(machine);
    }
    *provider = (uint16_t)(trained(*provider, belief) & ~USEFUL);
    *filter = (uint8_t)after_wrong(filtered, SHORT_PAUSE);

    /* The filter stands for a table too, so only the longest path can know better than it. */
    size_t table = choose(overruled | (longer > LONGEST), LONGEST, longer);
    uint64_t hash = path_hash(history, branch_history_bits[table], key);
    uint16_t *victim = &entries[tagged_slot(hash, mask, table)];
    unsigned spared = *victim & ~USEFUL,
             fresh = (path_tag(hash) & BRANCH_TAG) | (WEAKLY_TAKEN ^ flip);
    *victim = (uint16_t)choose((*victim & USEFUL) | (longer > LONGEST), spared, fresh);
    return machine_surprise(machine);
}

struct outcome machine_conditional(struct machine *machine, uint64_t branch, bool taken) {
    uint32_t index = filter_index(machine->filters->history, branch, BRANCH_FILTER_BITS);
    unsigned verdict = branch_verdict(branch, taken);
    return machine->filters->branches[index] == verdict
               ? (struct outcome){0}
               : machine_predict(machine, branch_key(branch), index, verdict);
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
        uint64_t hash = path_hash(history, target_history_bits[table], branch_key(branch));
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
        *filter = (uint16_t)after_right(filtered, verdict, sure);
        return (struct outcome){0};
    }
    *filter = (uint16_t)after_wrong(filtered, TARGET_PAUSE);

    for (unsigned table = longer; table <= TAGGED_TABLES; table++) {
        if (!(entries[table]->tag_and_confidence & CONFIDENCE_MAX)) {
            *entries[table] = (struct target_entry){verdict, (uint16_t)tags[table]};
            break;
        }
        entries[table]->tag_and_confidence--;
    }
    return (struct outcome){.events = 1U << EVENT_BIM, .ticks = machine->mispredict_ticks};
}
