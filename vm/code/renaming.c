/* Puts a renamed function's translations out of use; see renaming.h. Runs outside generated code,
 * with the vm's lock. */
#include "vm/code/renaming.h"

#include "vm/code/cache.h"
#include "vm/code/indirect.h"
#include "vm/tool.h"

struct vm_caller {
    struct vm_block *block;
    struct vm_caller *next;
};

void renaming_note_call(struct vm_block *from, struct vm_block *to) {
    if (!to->checked)
        return;
    struct vm_caller *caller = vm_allocate(sizeof *caller);
    *caller = (struct vm_caller){from, vm_checked(to)->callers};
    vm_checked(to)->callers = caller;
}

static bool stop_at_once(struct vm_block *block) {
    (void)block;
    return false;
}

bool renaming_has_translations(uint64_t start, uint64_t end) {
    return !cache_visit_range(start, end, stop_at_once);
}

/* A block that has been marked as changed is never revived. */
static bool retire(struct vm_block *block) {
    block->changed = true;
    return cache_try_divert(block);
}

static bool retire_with_callers(struct vm_block *block) {
    if (!block->checked)
        return retire(block);
    for (struct vm_caller **first = &vm_checked(block)->callers; *first; *first = (*first)->next) {
        struct vm_block *caller = (*first)->block;
        if (isa_is_indirect(caller->ending))
            indirect_forget_own_targets(caller, block->address, block->address + 1);
        else if (!retire(caller))
            return false;
    }
    return retire(block);
}

void renaming_forget(uint64_t start, uint64_t end) {
    if (!cache_visit_range(start, end, retire_with_callers))
        cache_flush(vm_current_thread());
}
