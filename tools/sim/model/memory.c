/* What happens after a first-level cache misses: the TLBs, the prefetchers, L2 and L3.
 *
 * Runs in the runtime on every such miss, so it avoids branches that the host cannot predict. The
 * prefetchers fetch nothing: they only judge whether a miss could have been foreseen. */
#include "tools/sim/model/machine.h"

enum {
    PREFETCH_REACH = 8, /* the longest step within a page that the host prefetches along */
    PREFETCH_AHEAD = 4, /* strides by which the host's own prefetches lead */
    STREAM_REACH = 2,   /* lines between misses that still look like a stream */
    STRIDE_REACH = 64   /* the longest stride that is followed, in lines */
};
enum { NO_LAST_LINE = UINT8_MAX - STREAM_REACH, FRAMES_IN_RUN = 8 /* on average */ };

/* A kernel gives pages whatever runs of frames it has free, so some sets of L2 overflow before it
 * is full. Here they come in a fixed order, so that the result does not depend on addresses. */
ALWAYS_INLINE uint8_t next_frame(struct machine *machine) {
    uint32_t chance = machine->frame_chance = machine->frame_chance * 1664525 + 1013904223;
    bool ends_run = chance < UINT32_MAX / FRAMES_IN_RUN;
    return machine->last_frame += 1 + (ends_run ? chance >> 16 : 0);
}

ALWAYS_INLINE struct page_state *find_page(struct machine *machine, uint64_t page) {
    uint32_t bucket = (uint32_t)page + address_hash(page >> PAGE_BUCKET_BITS);
    struct page_state *pair = machine->pages[bucket & ((1U << PAGE_BUCKET_BITS) - 1)];
    uint32_t tag = (uint32_t)(page >> PAGE_BUCKET_BITS) + 1;
    if (pair[0].tag != tag) {
        struct page_state found = pair[1];
        if (found.tag != tag)
            found = (struct page_state){
                tag, machine->first_tlb_fills, machine->second_tlb_fills, NO_LAST_LINE,
                0,   next_frame(machine)};
        pair[1] = pair[0];
        pair[0] = found;
    }
    return pair;
}

/* A fully associative TLB that evicts in order of arrival needs no search: a page is gone once
 * enough others have arrived after it. */
ALWAYS_INLINE bool first_tlb_misses(struct machine *machine, struct page_state *page) {
    uint32_t fills = machine->first_tlb_fills, entries = machine->first_tlb_entries;
    uint32_t left = page->first_tlb_expiry - fills - 1;
    bool missed = left >= entries;
    machine->first_tlb_fills = fills + missed;
    page->first_tlb_expiry = fills + 1 + (missed ? entries : left);
    return missed;
}

ALWAYS_INLINE unsigned walk_if_needed(struct machine *machine, struct page_state *page) {
    if (page->second_tlb_expiry - machine->second_tlb_fills - 1 < machine->second_tlb_entries)
        return 0;
    page->second_tlb_expiry = ++machine->second_tlb_fills + machine->second_tlb_entries;
    page->last_line = NO_LAST_LINE; /* no prefetcher remembers a page for longer than the TLB */
    return OUTCOME_TLB_MISS | OUTCOME_PAGE_WALK;
}

/* Bit 0 of the result says that this miss is near the page's last one, bit 1 the same of that. */
ALWAYS_INLINE unsigned follow_stream(struct page_state *page, uint64_t line) {
    unsigned place = line & ((1U << PAGE_LINE_BITS) - 1);
    bool near = place - page->last_line + STREAM_REACH <= 2 * STREAM_REACH;
    page->last_line = (uint8_t)place;
    page->streak = (uint8_t)(page->streak << 1 | near);
    return page->streak;
}

/* A stride in bytes that is no multiple of a line wobbles by one line. */
ALWAYS_INLINE bool follow_stride(struct machine *machine, uint32_t site, uint64_t line) {
    struct stride_state *state = &machine->strides[site * 0x9e3779b1U >> (32 - STRIDE_BITS)];
    uint32_t stride = (uint32_t)line - state->last_line;
    bool steady = (stride - (uint32_t)state->strides[0] + 1 <= 2) &
                  (stride - (uint32_t)state->strides[1] + 1 <= 2) &
                  (stride + STRIDE_REACH <= 2 * STRIDE_REACH);
    *state = (struct stride_state){(uint32_t)line, {(int32_t)stride, state->strides[0]}};
    return steady;
}

/* The source and flags are given apart, so that a caller that is inlined need not load them. */
ALWAYS_INLINE struct outcome outcome_of(const struct machine *machine, enum access_kind kind,
                                        enum source source, unsigned flags) {
    const struct outcome *known = &machine->misses[kind][source][flags];
    return (struct outcome){known->events, known->ticks, (uint8_t)source, (uint8_t)flags};
}

ALWAYS_INLINE struct outcome find_line(struct machine *machine, uint64_t line, unsigned frame,
                                       int32_t step, enum access_kind kind, unsigned flags) {
    if (outer_touch(machine->l2, &machine->l2_shape, line, frame))
        return outcome_of(machine, kind, SOURCE_L2, flags);
    if ((uint32_t)step + PREFETCH_REACH <= 2 * PREFETCH_REACH)
        __builtin_prefetch((const void *)((line + PREFETCH_AHEAD * step) << LINE_SHIFT));
    bool hit = last_cache_touch(&machine->shared->l3, line, &machine->l3_batch);
    flags |= neighbours_took(&machine->neighbours, line, hit) * OUTCOME_TAKEN;
    return outcome_of(machine, kind, SOURCE_MEMORY - hit, flags);
}

struct outcome machine_load_code(struct machine *machine, uint64_t line) {
    struct page_state *page = find_page(machine, line >> PAGE_LINE_BITS);
    unsigned flags = walk_if_needed(machine, page);
    flags |= (follow_stream(page, line) & 1) * OUTCOME_PREFETCHED;
    struct outcome outcome = find_line(machine, line, page->frame, INT32_MAX, ACCESS_FETCH, flags);
    code_load(&machine->filters->code, line); /* last, as nothing waits for it */
    return outcome;
}

struct outcome machine_fetch(struct machine *machine, uint64_t line) {
    return code_is_present(&machine->filters->code, line) ? (struct outcome){0}
                                                          : machine_load_code(machine, line);
}

struct outcome machine_search(struct machine *machine, uint64_t line, bool is_write,
                              uint32_t site) {
    /* The host is likely to miss on it too, and may as well do so meanwhile. */
    __builtin_prefetch((const void *)(line << LINE_SHIFT));
    if (l1_search(&machine->filters->data, (uint32_t)line))
        return (struct outcome){0};
    __builtin_prefetch(last_cache_bucket(&machine->shared->l3, line));
    unsigned flags = follow_stride(machine, site, line) * OUTCOME_PREFETCHED;
    struct page_state *page = find_page(machine, line >> PAGE_LINE_BITS);
    flags |= first_tlb_misses(machine, page) * OUTCOME_TLB_MISS | walk_if_needed(machine, page);
    int32_t step = (int32_t)(line % (1 << PAGE_LINE_BITS)) - page->last_line;
    flags |= ((follow_stream(page, line) & 3) == 3) * OUTCOME_PREFETCHED;
    return find_line(machine, line, page->frame, step, is_write, flags);
}

__attribute__((noinline)) static struct outcome access_lines(struct machine *machine,
                                                             uint64_t first_line,
                                                             uint64_t last_line, bool is_write,
                                                             uint32_t site) {
    struct outcome worst = {0};
    for (uint64_t line = first_line; line <= last_line; line++) {
        if (l1_is_filtered(&machine->filters->data, line))
            continue;
        struct outcome outcome = machine_search(machine, line, is_write, site);
        uint32_t events = worst.events | outcome.events;
        if (outcome.source > worst.source ||
            (outcome.source == worst.source && outcome.ticks > worst.ticks))
            worst = outcome;
        worst.events = events;
    }
    return worst;
}

struct outcome machine_access(struct machine *machine, uint64_t first_line, uint64_t last_line,
                              bool is_write, uint32_t site) {
    if (first_line != last_line)
        return access_lines(machine, first_line, last_line, is_write, site);
    if (l1_is_filtered(&machine->filters->data, first_line))
        return (struct outcome){0};
    return machine_search(machine, first_line, is_write, site);
}
