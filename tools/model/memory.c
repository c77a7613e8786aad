/* Takes an access or a fetch through the caches. Runs in the runtime on every first-level miss, so
 * it avoids branches that the host cannot predict. */
#include "tools/model/machine.h"

enum {
    PREFETCH_REACH = 8, /* the longest step within a page that the host prefetches along */
    PREFETCH_AHEAD = 4, /* strides by which the host's own prefetches lead */
};

/* Looks an outcome up. The table holds the source and flags too, but taking them from the arguments
 * saves an inlined caller two loads. */
ALWAYS_INLINE struct outcome outcome_of(const struct machine *machine, enum access_kind kind,
                                        enum source source, unsigned flags) {
    const struct outcome *known = &machine->misses[kind][source][flags % OUTCOME_FLAG_COMBINATIONS];
    return (struct outcome){known->events, known->ticks, (uint8_t)source, (uint8_t)flags};
}

ALWAYS_INLINE unsigned after_walk(struct machine *machine, enum access_kind kind, uint64_t line,
                                  unsigned flags) {
    if (is_in_huge_page(&machine->shared->huge, line))
        return (flags & OUTCOME_PREFETCHED) | OUTCOME_WALK_SPARED;
    /* What is read has usually been written before, and under --model=fast mostly in a gap. */
    bool may_be_unseen = machine->shared->has_gaps && kind == ACCESS_READ;
    return flags | page_walk_is_cold(&machine->walks, line, may_be_unseen) * OUTCOME_COLD_WALK;
}

OUT_OF_LINE bool touch_stale(struct machine *machine, enum access_kind kind, uint64_t line,
                             bool is_prefetched) {
    _Static_assert(2 * ACCESS_KINDS <= STALE_USES, "uses");
    return stale_cache_touch(&machine->stale, &machine->shared->l3, line, 2 * kind + is_prefetched,
                             kind == ACCESS_FETCH);
}

/* The program writes to a page that it has never used, and so has a page fault. */
OUT_OF_LINE void take_new_page(struct machine *machine, uint64_t line) {
    machine->walks.l2_fills += 1 << PAGE_LINE_BITS;
    zeroed_pages_add(&machine->zeroed, line, machine->walks.l2_fills);
    machine->contention.kernel_ticks += machine->cpu->fault_time / CPU_TICK;
}

struct outcome machine_follow(struct machine *machine, uint64_t line, uint32_t site) {
    bool hit = stale_cache_follow(&machine->shared->l3, line);
    for (unsigned use = 2 * ACCESS_READ; use < 2 * ACCESS_KINDS; use++)
        machine->stale.hits_anywhere[use] = hit;
    bool is_evicted = l3_contention_evicted(&machine->contention, line, hit, site);
    return (struct outcome){.source = SOURCE_MEMORY - hit, .flags = is_evicted * OUTCOME_EVICTED};
}

struct outcome machine_finish_miss(struct machine *machine, enum access_kind kind, uint64_t line,
                                   uint32_t miss, uint32_t site) {
    unsigned flags = miss & (MISS_PREFETCHED | MISS_TLB_MISS | MISS_PAGE_WALK);
    if (SELDOM(miss & MISS_PAGE_WALK))
        flags = after_walk(machine, kind, line, flags);
    if (!(miss & MISS_BEYOND_L2))
        return outcome_of(machine, kind, SOURCE_L2, flags);
    machine->walks.l2_fills++;
    int32_t step = (int32_t)(line % (1 << PAGE_LINE_BITS) - (miss >> MISS_PLACE_SHIFT));
    if ((uint32_t)step + PREFETCH_REACH <= 2 * PREFETCH_REACH)
        __builtin_prefetch((const void *)((line + PREFETCH_AHEAD * step) << LINE_SHIFT));
    struct machine_shared *shared = machine->shared;
    if (kind != ACCESS_FETCH)
        flags |= streams_follow(&machine->streams, (uint32_t)line) * OUTCOME_PREFETCHED;
    if (kind == ACCESS_WRITE && SELDOM(miss & MISS_PAGE_WALK) &&
        !last_cache_knows_page(&shared->l3, line))
        take_new_page(machine, line);
    bool hit = SELDOM(shared->has_gaps) ? touch_stale(machine, kind, line, flags & MISS_PREFETCHED)
                                        : last_cache_touch(&shared->l3, line, &machine->l3_batch);
    flags |=
        l3_contention_evicted(&machine->contention, line, hit, kind == ACCESS_FETCH ? 0 : site) *
        OUTCOME_EVICTED;
    if (!hit)
        flags |= zeroed_pages_hold(&machine->zeroed, line, machine->walks.l2_fills,
                                   machine->cpu->l2.size >> LINE_SHIFT) *
                 OUTCOME_ZEROED;
    return outcome_of(machine, kind, SOURCE_MEMORY - hit, flags);
}

struct outcome machine_fetch(struct machine *machine, uint64_t line) {
    struct filters *filters = machine->filters;
    if (code_is_present(&filters->code, line))
        return (struct outcome){0};
    code_load(&filters->code, line);
    return machine_finish_miss(machine, ACCESS_FETCH, line, outer_miss_code(&filters->outer, line),
                               0);
}

static struct outcome search(struct machine *machine, uint64_t line, bool is_write, uint32_t site) {
    struct filters *filters = machine->filters;
    /* The guest is about to access this line, and will probably miss the host's real cache too. A
     * prefetch overlaps that wait with our work. */
    __builtin_prefetch((const void *)(line << LINE_SHIFT));
    if (l1_search(&filters->data, (uint32_t)line))
        return (struct outcome){0};
    __builtin_prefetch(last_cache_bucket(&machine->shared->l3, line));
    return machine_finish_miss(machine, ACCESS_READ + is_write, line,
                               outer_miss_data(&filters->outer, line, site), site);
}

static struct outcome access_lines(struct machine *machine, uint64_t first_line, uint64_t last_line,
                                   bool is_write, uint32_t site) {
    struct outcome worst = {0};
    for (uint64_t line = first_line; line <= last_line; line++) {
        if (l1_is_filtered(&machine->filters->data, line))
            continue;
        struct outcome outcome = search(machine, line, is_write, site);
        uint32_t events = worst.events | outcome.events;
        unsigned spared = (worst.flags | outcome.flags) & OUTCOME_WALK_SPARED;
        if (outcome.source > worst.source ||
            (outcome.source == worst.source && outcome.ticks > worst.ticks))
            worst = outcome;
        worst.events = events;
        worst.flags |= spared;
    }
    return worst;
}

struct outcome machine_access(struct machine *machine, uint64_t first_line, uint64_t last_line,
                              bool is_write, uint32_t site) {
    if (first_line != last_line)
        return access_lines(machine, first_line, last_line, is_write, site);
    if (l1_is_filtered(&machine->filters->data, first_line))
        return (struct outcome){0};
    return search(machine, first_line, is_write, site);
}
