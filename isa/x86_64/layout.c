/* Holds the numbers that the assembly files use to the C declarations. */
#include "isa/x86_64/layout.h"

#include "isa/isa.h"

#define CHECK_OFFSET(type, field, offset) \
    _Static_assert(offsetof(struct type, field) == (offset), #field)
CHECK_OFFSET(isa_thread, anchor.parked_sp, THREAD_PARKED_SP);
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
CHECK_OFFSET(isa_thread, filters.history, THREAD_HISTORY);

CHECK_OFFSET(l1_cache, tags, CACHE_TAGS);
CHECK_OFFSET(l1_cache, orders, CACHE_ORDERS);
CHECK_OFFSET(l1_cache, set_mask, CACHE_SET_MASK);
CHECK_OFFSET(l1_cache, first_old_shift, CACHE_FIRST_OLD_SHIFT);
CHECK_OFFSET(directions, paths, DIRECTIONS_PATHS);
CHECK_OFFSET(directions, steps, DIRECTIONS_STEPS);
CHECK_OFFSET(directions, slot_mask, DIRECTIONS_SLOT_MASK);
CHECK_OFFSET(directions, entries, DIRECTIONS_ENTRIES);
CHECK_OFFSET(isa_frame, totals, FRAME_TOTALS);
CHECK_OFFSET(isa_frame, function, FRAME_FUNCTION);
CHECK_OFFSET(isa_frame, stack_pointer, FRAME_STACK_POINTER);
CHECK_OFFSET(isa_frame, return_address, FRAME_RETURN_ADDRESS);
CHECK_OFFSET(isa_frame, landing, FRAME_LANDING);
CHECK_OFFSET(isa_frame, arc, FRAME_ARC);
CHECK_OFFSET(isa_frame, marks, FRAME_MARKS);
_Static_assert(sizeof(struct isa_frame) == FRAME_SIZE, "frame size");
_Static_assert(L1_FILTER_SIZE == FILTER_ENTRIES, "filter size");
_Static_assert(L1_OLD_LINE == CACHE_OLD_LINE && L1_WAY_SHIFT == CACHE_WAY_SHIFT, "old lines");
_Static_assert(ISA_BANK_OFFSET == THREAD_BANK, "bank offset");
_Static_assert(ISA_BANK_OFFSET + ISA_GUARD_OFFSET == THREAD_GUARD, "guard offset");
_Static_assert(ISA_MOST_ARGUMENT_BYTES == MOST_ARGUMENT_BYTES, "arguments");
_Static_assert(ISA_EXIT_RETURN == EXIT_RETURN, "return exit");
_Static_assert(ISA_EXIT_RESUME == EXIT_RESUME, "resume exit");
_Static_assert(DIRECTION_MAX_BITS == DIRECTIONS_TABLE_BITS && LONG_PAUSE == DIRECTIONS_LONG_PAUSE &&
                   SURE == DIRECTIONS_SURE && USEFUL == DIRECTIONS_USEFUL,
               "predictor");
