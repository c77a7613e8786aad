/* Takes a failed probe through the models of isa/models/. In any unusual case these change nothing,
 * and call a hook that does it all. They run on the probe stack.
 *
 * They take much of a run's time, so any call comes last, and the commonest cases make none. */
#include "isa/aarch64/emit/slow_paths.h"

/* The tool must hear of a new page, whose first touch may be a page fault. */
ALWAYS_INLINE bool knows_page(struct outer_levels *outer, uint64_t line) {
    uint64_t page = line >> PAGE_LINE_BITS;
    const struct page_state *pair = outer_page_pair(outer, page);
    return pair[0].tag == outer_page_tag(page) || pair[1].tag == outer_page_tag(page);
}

ALWAYS_INLINE void leave_to_tool(struct isa_thread *thread, uint64_t first_line, uint64_t last_line,
                                 uint32_t site) {
    thread->hooks.access(thread, first_line % L1_FILTER_SIZE * sizeof(uint32_t), last_line, site);
}

OUT_OF_LINE void search(struct isa_thread *thread, uint64_t line, uint32_t site) {
    struct filters *filters = &thread->filters;
    if (SELDOM(!knows_page(&filters->outer, line)))
        leave_to_tool(thread, line, line, site);
    else if (!l1_search(&filters->data, (uint32_t)line))
        thread->hooks.data_miss(thread, outer_miss_data(&filters->outer, line, site), line, site);
}

void slow_access(struct isa_thread *thread, uint64_t last_byte, uint64_t site_and_more) {
    enum { ADDRESS_BITS = 56 }; /* the rest is a tag */
    struct l1_cache *cache = &thread->filters.data;
    last_byte %= UINT64_C(1) << ADDRESS_BITS;
    uint64_t line = last_byte >> LINE_SHIFT;
    if (SELDOM(last_byte % (1 << LINE_SHIFT) < site_and_more >> SITE_BITS)) {
        if (!l1_is_filtered(cache, line - 1)) {
            leave_to_tool(thread, line - 1, line, (uint32_t)site_and_more);
            return;
        }
        if (l1_is_filtered(cache, line))
            return;
    }
    uint32_t *entry = &cache->filter[line % L1_FILTER_SIZE];
    uint32_t way = *entry ^ (uint32_t)line ^ L1_OLD_LINE;
    if (way & ~((L1_MAX_WAYS - 1U) << L1_WAY_SHIFT)) {
        search(thread, line, (uint32_t)site_and_more);
        return;
    }
    size_t set = line & cache->set_mask;
    l1_reorder(cache, set, order_after_hit(cache->orders[set], way >> L1_WAY_SHIFT));
    *entry = (uint32_t)line;
}

void slow_fetch(struct isa_thread *thread, uint64_t line, uint64_t site) {
    struct outer_levels *outer = &thread->filters.outer;
    if (knows_page(outer, line))
        thread->hooks.code_miss(thread, outer_miss_code(outer, line), line, (uint32_t)site);
    else
        thread->hooks.fetch(thread, 0, line, (uint32_t)site);
}

void slow_conditional(struct isa_thread *thread, uint64_t key, uint64_t site_and_more) {
    struct filters *filters = &thread->filters;
    uint32_t above = (uint32_t)(site_and_more >> SITE_BITS), multiplier = above >> 8 << 8;
    uint32_t index = (uint32_t)filters->history * multiplier >> (32 - BRANCH_FILTER_BITS);
    if (directions_learn(&filters->directions, filters->history, key, &filters->branches[index],
                         (uint8_t)above))
        thread->hooks.mispredict(thread, 0, 0, (uint32_t)site_and_more);
}
