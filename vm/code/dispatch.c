/* Enters generated code, and deals with whatever made it leave. Here, between blocks, the guest's
 * whole state is in its thread, so this is where signals are delivered. */
#include "vm/code/dispatch.h"

#include "vm/attach/attach.h"
#include "vm/code/cache.h"
#include "vm/code/layout.h"
#include "vm/code/link.h"
#include "vm/code/tree.h"
#include "vm/linux/signals.h"
#include "vm/linux/syscalls.h"
#include "vm/linux/tracing.h"
#include "vm/repeatable/turns.h"
#include "vm/tool.h"

static void run_syscall(struct vm_thread *thread, const struct vm_block *block) {
    uint32_t id = block->id, retired = block->count - 1;
    uint64_t instruction = block->address + block->last_offset;
    RUNTIME_CHECK(!thread->outside && !vm_holds_lock());
    cache_step_outside(thread);
    bool started = syscalls_handle(thread);
    cache_step_inside(thread);
    if (!started) {
        tool_cut_block(thread, id, retired);
        thread->cpu.pc = instruction;
    }
}

static void emulate(struct vm_thread *thread, const struct vm_block *block) {
    enum isa_emulated outcome = isa_emulate(&thread->cpu, block->last, &thread->fault);
    if (outcome == ISA_EMULATED)
        return;
    tool_cut_block(thread, block->id, block->count - 1);
    thread->cpu.pc = block->address + block->last_offset;
    if (outcome == ISA_UNSUPPORTED && attach_is_on) {
        attach_insist(thread, "ran an instruction that simprof cannot translate");
        return;
    }
    if (outcome == ISA_UNSUPPORTED)
        vm_stop_at_limit("simprof does not translate this instruction");
    signals_deliver_fault(thread);
}

static void fail_to_fetch(struct vm_thread *thread) {
    if (!attach_is_on)
        tracing_before_fetch_fault(thread);
    if (attach_is_on && thread->fault.info.si_signo != SIGSEGV) /* the processor may know better */
        attach_insist(thread, "ran an instruction that simprof cannot translate");
    else
        signals_deliver_fault(thread);
}

static struct vm_block *arrive(struct vm_thread *thread, const struct vm_transfer *transfer,
                               struct vm_block *to) {
    tool_arrive(thread, transfer, to);
    return to;
}

/* These return the block that comes next, if they know it. */

static struct vm_block *after_traced(struct vm_thread *thread, struct vm_block **follower,
                                     uint64_t address, unsigned variant) {
    struct vm_block *to = __atomic_load_n(follower, __ATOMIC_ACQUIRE);
    if (to && to->address == address && !to->diverted)
        return to;
    to = link_find(thread, address, variant);
    if (thread->generation == cache.generation)
        __atomic_store_n(follower, to, __ATOMIC_RELEASE);
    return to;
}

static struct vm_block *after_block(struct vm_thread *thread, uint32_t exit) {
    struct vm_block *block = cache_exit_owner(exit);
    struct vm_transfer transfer;
    vm_describe_transfer(&transfer, block, exit & EXIT_KIND_MASK, thread->cpu.target);
    isa_recover_flags(&thread->cpu, block->code.exit_flags);
    thread->cpu.pc = transfer.target;
    if (tree_owed(block))
        tree_count(thread, tree_owed(block));
    bool is_out_of_date = tool_leave_block(thread, block, &transfer);

    if (transfer.ending == ISA_END_SYSCALL) {
        run_syscall(thread, block);
        return NULL;
    }
    if (transfer.ending == ISA_END_EMULATED) {
        emulate(thread, block);
        return NULL;
    }
    if (transfer.ending == ISA_END_INDIRECT_JUMP ||
        (transfer.ending == ISA_END_JUMP && block->checked))
        tool_examine_jump(thread, &transfer);
    unsigned variant = block->variant;
    if (block->traced && !is_out_of_date)
        return arrive(thread, &transfer,
                      after_traced(thread, &block->followers[exit & EXIT_KIND_MASK],
                                   transfer.target, variant));
    /* This comes first, since link_undo_branch may free the block. */
    bool can_link = vm_can_be_linked(block, &transfer) && tool_may_link(thread, &transfer);
    if (is_out_of_date)
        link_undo_branch(thread, block->address);
    return arrive(thread, &transfer,
                  can_link ? link_exit(thread, exit, &transfer, variant)
                           : link_find(thread, transfer.target, variant));
}

/* Continues at an address after an exit that the tool need not hear of: either the guest made no
 * branch, or generated code has already counted it. */
static struct vm_block *go_on(struct vm_thread *thread, uint32_t exit, uint64_t address,
                              enum isa_flags flags, unsigned variant) {
    isa_recover_flags(&thread->cpu, flags);
    thread->cpu.pc = address;
    return link_exit(thread, exit, &(struct vm_transfer){.ending = ISA_END_NEXT, .target = address},
                     variant);
}

static struct vm_block *after_fault(struct vm_thread *thread) {
    RUNTIME_CHECK(cache_holds(thread->fault_pc));
    bool is_trap = isa_is_trap(&thread->fault.info);
    const uint8_t *pc = thread->fault_pc - is_trap;
    struct vm_block *block = cache_block_at(pc);
    unsigned index = block->count;
    while (index && block->code.entry + block->marks[index - 1].offset > pc)
        index--;
    if (!index && block->checked) /* its source has been unmapped */
        return go_on(thread, cache_exit_number(block, EXIT_STALE), block->address,
                     block->code.entry_flags, block->variant);
    thread->cpu.pc = block->address;
    if (!index--)
        vm_fail("fault in a probe");

    isa_recover_fault(&thread->cpu, block->marks[index]);
    if (tree_owed(block))
        tree_count(thread, tree_owed(block));
    tool_abandon_block(thread, block, index);
    tool_cut_block(thread, block->id, index + is_trap);
    thread->cpu.pc = vm_instruction_address(block, index + is_trap);
    if (thread->fault.info.si_addr == thread->fault_pc)
        thread->fault.info.si_addr = (void *)thread->cpu.pc;
    signals_deliver_fault(thread);
    return NULL;
}

static struct vm_block *after_exit(struct vm_thread *thread, uint32_t exit, unsigned variant) {
    struct vm_block *block = cache_exit_owner(exit);
    const struct landing *landing = cache_exit_owner(exit);
    switch (exit & EXIT_KIND_MASK) {
    case EXIT_NEXT:
    case EXIT_TARGET:
        return after_block(thread, exit);
    case EXIT_POLL:
        isa_recover_flags(&thread->cpu, block->code.entry_flags ? ISA_FLAGS_SAVED : ISA_FLAGS_DEAD);
        thread->cpu.pc = block->address;
        if (!tree_has(block) || !block->is_copy)
            return layout_note_poll(thread, block);
        tree_count(thread, &block->node->before);
        return NULL;
    case EXIT_STALE:
        return go_on(thread, exit, block->address, block->code.entry_flags, block->variant);
    case EXIT_LANDING:
        return go_on(thread, exit, landing->address, ISA_FLAGS_SAVED, landing->variant);
    }
    if (exit == ISA_EXIT_FAULT)
        return after_fault(thread);
    isa_recover_flags(&thread->cpu, ISA_FLAGS_SAVED);
    thread->cpu.pc = thread->cpu.target;
    if (exit == ISA_EXIT_RESUME)
        return NULL;
    struct vm_transfer transfer = {
        .ending = ISA_END_RETURN, .taken = true, .target = thread->cpu.target};
    bool has_polled = thread->cpu.totals[0] & ISA_FIELD_GUARDS;
    block = arrive(thread, &transfer, link_find(thread, transfer.target, variant));
    return block && has_polled ? layout_note_poll(thread, block) : block;
}

static struct vm_block *after_step(struct vm_thread *thread, uint32_t exit, unsigned variant) {
    const struct vm_block *block = cache_exit_owner(exit);
    bool traps = thread->cpu.traps_each_step && (exit & EXIT_KIND_MASK) <= EXIT_TARGET &&
                 block->ending != ISA_END_SYSCALL;
    thread->steps_before_signal -= thread->steps_before_signal > 0;
    after_exit(thread, exit, variant);
    if (traps) {
        isa_describe_fault(&thread->fault, SIGTRAP, TRAP_TRACE, thread->cpu.pc);
        signals_deliver_fault(thread);
    }
    return NULL;
}

void dispatch(struct vm_thread *thread) {
    RUNTIME_CHECK(thread == vm_current_thread() && thread->has_started);
    cache_step_inside(thread);
    for (struct vm_block *block = NULL;;) {
        /* The guard is lowered first, so that whoever raises it after the tests below is heard. */
        uint32_t generation = cache.generation;
        unsigned variant = tool_choose_variant(thread);
        block = generation == cache.generation ? block : NULL;
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
        if (thread->turn.is_over) {
            turns_preempt(thread);
            block = NULL;
            continue;
        }
        if (thread->cpu.interrupted && !signals_put_off(thread, block != NULL)) {
            signals_deliver_pending(thread);
            block = NULL;
            continue;
        }
        if (attach_is_on && attach_poll(thread)) {
            block = NULL;
            continue;
        }
        if (layout_is_stressed && block)
            block = layout_note_poll(thread, block);
        if (thread->steps_before_signal || thread->cpu.traps_each_step)
            variant |= VM_STEPPED;
        if (cache.flushing) {
            vm_lock(thread);
            vm_unlock();
            block = NULL;
        }
        if (!block || block->variant != variant || block->diverted)
            block = link_find(thread, thread->cpu.pc, variant);
        if (!block) {
            fail_to_fetch(thread);
            continue;
        }
        /* The tool sees a switch of stacks only if the load and the branch are in one block. */
        if (thread->steps_before_signal && block->switches_stack) {
            thread->steps_before_signal = 0;
            block = NULL;
            continue;
        }
        if (thread->generation != cache.generation) {
            thread->generation = cache.generation;
            tool_forget_code(thread);
        }
        tool_enter_block(thread, block);
        uint32_t exit = isa_run(&thread->cpu, &block->code);
        tool_left_code(thread);
        block = variant & VM_STEPPED ? after_step(thread, exit, variant)
                                     : after_exit(thread, exit, variant);
    }
}
