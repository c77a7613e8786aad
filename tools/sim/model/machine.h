/* The always-on models of one thread: caches, TLBs, prefetchers and branch predictors.
 *
 * These are the slow paths behind isa/filters.h. Each changes nothing more and returns an empty
 * outcome where the inline check would have passed, so calling it always or only on a failed check
 * gives the same counts. All state must be zero-filled before its init, which touches one page. */
#pragma once

#include "isa/filters.h"
#include "reports/events.h"
#include "tools/sim/model/cpu_model.h"
#include "tools/sim/model/last_cache.h"
#include "tools/sim/model/neighbours.h"
#include "tools/sim/model/outer_cache.h"

enum outcome_flag {
    OUTCOME_PREFETCHED = 1 << 0, /* a prefetcher would have asked for the line ahead of time */
    OUTCOME_TLB_MISS = 1 << 1,   /* missed the first-level TLB */
    OUTCOME_PAGE_WALK = 1 << 2,  /* missed the second level too */
    OUTCOME_TAKEN = 1 << 3,      /* it counts as a hit in L3, but neighbours had pushed it out */
    OUTCOME_FLAG_COMBINATIONS = 1 << 4,
};

/* All zero when nothing happened. Misses are demand misses as callgrind counts them:
 * prefetching shortens the wait but never removes a miss. */
struct outcome {
    uint32_t events; /* 1u << EVENT_x for each event */
    uint16_t ticks;  /* a typical cost, charged where the timing model does not run */
    uint8_t source;  /* enum source */
    uint8_t flags;   /* enum outcome_flag */
};

/* The level that the core waits for. */
static inline enum source outcome_supplier(struct outcome outcome) {
    return outcome.flags & OUTCOME_TAKEN ? SOURCE_MEMORY : outcome.source;
}

enum {
    L2_MAX_SET_BITS = 12,
    PAGE_BUCKET_BITS = 12,
    STRIDE_BITS = 8,
    LAST_TARGET_BITS = 11,
    TARGET_MAX_BITS = 12,
};

enum access_kind { ACCESS_READ, ACCESS_WRITE, ACCESS_FETCH, ACCESS_KINDS };

struct machine_shared {
    struct last_cache l3;
};

/* What the TLBs and the stream prefetcher know about a page. */
struct page_state {
    uint32_t tag;
    uint32_t first_tlb_expiry, second_tlb_expiry; /* the count of fills that pushes it out */
    uint8_t last_line;                            /* the latest miss, within the page */
    uint8_t streak;                               /* a bit for each miss: was it near the last? */
    uint8_t frame;                                /* the low bits of its physical number */
};

/* What the stride prefetcher knows about an instruction. */
struct stride_state {
    uint32_t last_line;
    int32_t strides[2];
};

struct target_entry {
    uint16_t verdict;
    uint16_t tag_and_confidence;
};

struct machine {
    struct filters *filters;
    struct machine_shared *shared;
    const struct cpu_model *cpu;
    struct outer_shape l2_shape;
    uint32_t l3_batch, frame_chance;
    uint8_t last_frame;
    uint32_t first_tlb_fills, second_tlb_fills;
    uint32_t first_tlb_entries, second_tlb_entries;
    uint32_t target_mask;
    uint16_t mispredict_ticks;
    struct outcome misses[ACCESS_KINDS][SOURCE_COUNT][OUTCOME_FLAG_COMBINATIONS];

    struct neighbours neighbours; /* does nothing unless it has had its own init */
    struct stride_state strides[1 << STRIDE_BITS];
    struct target_entry last_targets[1 << LAST_TARGET_BITS];
    struct target_entry targets[TAGGED_TABLES][1 << TARGET_MAX_BITS];
    _Alignas(64) struct page_state pages[1 << PAGE_BUCKET_BITS][2];
    struct outer_set l2[1 << L2_MAX_SET_BITS];
};

void machine_shared_init(struct machine_shared *shared, const struct cpu_model *cpu);

/* Also shapes the models in the filters. All three arguments must outlive the machine. */
void machine_init(struct machine *machine, struct filters *filters, struct machine_shared *shared,
                  const struct cpu_model *cpu);

struct outcome machine_fetch(struct machine *machine, uint64_t line);

/* The site tells instructions apart. However many lines, each level counts one miss at most. */
struct outcome machine_access(struct machine *machine, uint64_t first_line, uint64_t last_line,
                              bool is_write, uint32_t site);

/* These read the history as it was before the branch, and leave it to the caller to extend it. */
struct outcome machine_conditional(struct machine *machine, uint64_t branch, bool taken);
struct outcome machine_indirect(struct machine *machine, uint64_t branch, uint64_t target);

/* The first two, for an inline check that is known to have failed. */
struct outcome machine_load_code(struct machine *machine, uint64_t line);
struct outcome machine_search(struct machine *machine, uint64_t line, bool is_write, uint32_t site);

/* A conditional branch that had only ever gone one way went the other. */
static inline struct outcome machine_surprise(const struct machine *machine) {
    return (struct outcome){.events = 1U << EVENT_BCM, .ticks = machine->mispredict_ticks};
}
