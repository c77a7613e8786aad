/* Checks, at compile time, that the numbers in offsets.h agree with the C declarations. */
#include "isa/x86_64/emit/offsets.h"

#include "isa/isa.h"

#define CHECK_OFFSET(type, field, offset) \
    _Static_assert(offsetof(struct type, field) == (offset), #field)
CHECK_OFFSET(isa_thread, anchor.guest_sp, THREAD_GUEST_SP);
CHECK_OFFSET(isa_thread, anchor.self, THREAD_SELF);
CHECK_OFFSET(isa_thread, anchor.rare_flags, THREAD_RARE_FLAGS);
CHECK_OFFSET(isa_thread, anchor.convention, THREAD_CONVENTION);
CHECK_OFFSET(isa_thread, anchor.top_landing, THREAD_LANDINGS_TOP);
CHECK_OFFSET(isa_translation, entry, 0);
CHECK_OFFSET(isa_translation, convention, TRANSLATION_CONVENTION);
CHECK_OFFSET(isa_thread, registers.general, THREAD_GENERAL);
CHECK_OFFSET(isa_thread, registers.flags, THREAD_FLAGS);
CHECK_OFFSET(isa_thread, registers.saved_flags, THREAD_SAVED_FLAGS);
CHECK_OFFSET(isa_thread, registers.runtime_sp, THREAD_RUNTIME_SP);
CHECK_OFFSET(isa_thread, registers.entry, THREAD_ENTRY);
CHECK_OFFSET(isa_thread, registers.field_guards, THREAD_FIELD_GUARDS);
CHECK_OFFSET(isa_thread, target, THREAD_TARGET);
CHECK_OFFSET(isa_thread, totals, THREAD_TOTALS);
CHECK_OFFSET(isa_thread, interrupted, THREAD_INTERRUPTED);
CHECK_OFFSET(isa_thread, hooks.access, THREAD_ACCESS_HOOK);
CHECK_OFFSET(isa_thread, hooks.fetch, THREAD_FETCH_HOOK);
CHECK_OFFSET(isa_thread, hooks.mispredict, THREAD_MISPREDICT_HOOK);
CHECK_OFFSET(isa_thread, hooks.indirect, THREAD_INDIRECT_HOOK);
CHECK_OFFSET(isa_thread, hooks.settle, THREAD_SETTLE_HOOK);
CHECK_OFFSET(isa_thread, filters.data.filter, THREAD_DATA_FILTER);
CHECK_OFFSET(isa_thread, filters.branches, THREAD_BRANCH_FILTER);
CHECK_OFFSET(isa_thread, filters.directions, THREAD_DIRECTIONS);
CHECK_OFFSET(isa_thread, hooks.data_miss, THREAD_DATA_MISS_HOOK);
CHECK_OFFSET(isa_thread, hooks.code_miss, THREAD_CODE_MISS_HOOK);
CHECK_OFFSET(isa_thread, filters.outer, THREAD_OUTER);
CHECK_OFFSET(isa_thread, filters.code.sets, THREAD_CODE_SETS);
CHECK_OFFSET(isa_thread, filters.code.set_mask, THREAD_CODE_SET_MASK);
CHECK_OFFSET(isa_thread, hooks.site_words, THREAD_SITE_WORDS);
CHECK_OFFSET(isa_thread, hooks.data, THREAD_DATA_HOOK);
CHECK_OFFSET(isa_thread, hooks.marked_branch, THREAD_MARKED_BRANCH_HOOK);
_Static_assert(SITE_MARK == ISA_SITE_MARK, "mark");
CHECK_OFFSET(isa_thread, filters.history, THREAD_HISTORY);

CHECK_OFFSET(l1_cache, tags, CACHE_TAGS);
CHECK_OFFSET(l1_cache, orders, CACHE_ORDERS);
CHECK_OFFSET(l1_cache, set_mask, CACHE_SET_MASK);
CHECK_OFFSET(l1_cache, first_old_shift, CACHE_FIRST_OLD_SHIFT);
CHECK_OFFSET(directions, paths, DIRECTIONS_PATHS);
CHECK_OFFSET(directions, steps, DIRECTIONS_STEPS);
CHECK_OFFSET(directions, slot_mask, DIRECTIONS_SLOT_MASK);
CHECK_OFFSET(directions, entries, DIRECTIONS_ENTRIES);
CHECK_OFFSET(l1_cache, way_count, CACHE_WAY_COUNT);
CHECK_OFFSET(l1_cache, oldest_shift, CACHE_OLDEST_SHIFT);
CHECK_OFFSET(outer_levels, l2_shape.set_mask, OUTER_SET_MASK);
CHECK_OFFSET(outer_levels, l2_shape.tag_shift, OUTER_TAG_SHIFT);
CHECK_OFFSET(outer_levels, l2_shape.oldest_shift, OUTER_OLDEST_SHIFT);
CHECK_OFFSET(outer_levels, first_tlb_fills, OUTER_FIRST_FILLS);
CHECK_OFFSET(outer_levels, second_tlb_fills, OUTER_SECOND_FILLS);
CHECK_OFFSET(outer_levels, first_tlb_entries, OUTER_FIRST_ENTRIES);
CHECK_OFFSET(outer_levels, second_tlb_entries, OUTER_SECOND_ENTRIES);
CHECK_OFFSET(outer_levels, stride_reach, OUTER_STRIDE_REACH);
CHECK_OFFSET(outer_levels, strides, OUTER_STRIDES);
CHECK_OFFSET(outer_levels, pages, OUTER_PAGES);
CHECK_OFFSET(outer_levels, l2, OUTER_L2);
CHECK_OFFSET(page_state, tag, PAGE_TAG);
CHECK_OFFSET(page_state, first_tlb_expiry, PAGE_FIRST_EXPIRY);
CHECK_OFFSET(page_state, second_tlb_expiry, PAGE_SECOND_EXPIRY);
CHECK_OFFSET(page_state, last_line, PAGE_LAST_LINE);
CHECK_OFFSET(page_state, streak, PAGE_STREAK);
CHECK_OFFSET(page_state, frame, PAGE_FRAME);
CHECK_OFFSET(outer_set, high_tags, SET_HIGH_TAGS);
CHECK_OFFSET(outer_set, order, SET_ORDER);
CHECK_OFFSET(isa_frame, totals, FRAME_TOTALS);
CHECK_OFFSET(isa_frame, function, FRAME_FUNCTION);
CHECK_OFFSET(isa_frame, stack_pointer, FRAME_STACK_POINTER);
CHECK_OFFSET(isa_frame, return_address, FRAME_RETURN_ADDRESS);
CHECK_OFFSET(isa_frame, landing, FRAME_LANDING);
CHECK_OFFSET(isa_frame, arc, FRAME_ARC);
CHECK_OFFSET(isa_frame, marks, FRAME_MARKS);

#define CHECK_SAME(value, copy) _Static_assert((value) == (copy), #value)
CHECK_SAME(sizeof(struct isa_frame), FRAME_SIZE);
CHECK_SAME(sizeof(struct page_state), PAGE_STATE_SIZE);
CHECK_SAME(sizeof(struct code_set), CODE_SET_SIZE);
CHECK_SAME(ISA_SITE_WORD_SHIFT, SITE_WORD_SHIFT);
CHECK_SAME(L1_FILTER_SIZE, FILTER_ENTRIES);
CHECK_SAME(L1_OLD_LINE, CACHE_OLD_LINE);
CHECK_SAME(L1_WAY_SHIFT, CACHE_WAY_SHIFT);
CHECK_SAME(ISA_BANK_OFFSET, THREAD_BANK);
CHECK_SAME(ISA_BANK_OFFSET + ISA_GUARD_OFFSET, THREAD_GUARD);
CHECK_SAME(ISA_MOST_ARGUMENT_BYTES, MOST_ARGUMENT_BYTES);
CHECK_SAME(ISA_EXIT_RETURN, EXIT_RETURN);
CHECK_SAME(ISA_EXIT_RESUME, EXIT_RESUME);
CHECK_SAME(DIRECTION_MAX_BITS, DIRECTIONS_TABLE_BITS);
CHECK_SAME(X86_CYCLES_IN_R8, CYCLES_IN_R8);
CHECK_SAME(LONG_PAUSE, DIRECTIONS_LONG_PAUSE);
CHECK_SAME(SURE, DIRECTIONS_SURE);
CHECK_SAME(USEFUL, DIRECTIONS_USEFUL);
CHECK_SAME(PAGE_BUCKET_BITS, OUTER_BUCKET_BITS);
CHECK_SAME(STRIDE_BITS, OUTER_STRIDE_BITS);
CHECK_SAME(STREAM_REACH, OUTER_STREAM_REACH);
CHECK_SAME(NO_LAST_LINE, OUTER_NO_LAST_LINE);
CHECK_SAME((MISS_TLB_MISS | MISS_PAGE_WALK), OUTER_TLB_MISSES);
CHECK_SAME(MISS_BEYOND_L2, OUTER_BEYOND_L2);
CHECK_SAME(MISS_PLACE_SHIFT, OUTER_PLACE_SHIFT);
