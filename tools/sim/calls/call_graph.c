/* Decides what a transfer of control means for the shadow call stack.
 *
 * Runs in the dispatcher. */
#include "tools/sim/calls/call_stack.h"
#include "tools/sim/calls/coroutines.h"
#include "tools/sim/calls/jit_calls.h"
#include "tools/sim/calls/switching.h"
#include "tools/sim/calls/unwind.h"
#include "tools/sim/python/python.h"
#include "tools/sim/regions/regions.h"
#include "tools/sim/totals.h"

static uint64_t stack_pointer_of(const struct sim_thread *self) {
    return isa_stack_pointer(&self->vm->cpu.registers);
}

/* Whether the stack is as the top frame's function found it, so that a jump may be a tail call.
 * Where calls push nothing, its caller's body has the same stack pointer. A jump to there shows by
 * the link register, which holds either the target or some other return address. */
static bool is_as_on_entry(const struct sim_thread *self) {
    const struct bank_frame *top = self->bank->top;
    return top->stack_pointer == stack_pointer_of(self) &&
           (ISA_CALL_PUSH > 0 ||
            (isa_link_register(&self->vm->cpu.registers) == top->return_address &&
             top->return_address != self->vm->cpu.pc));
}

static struct arc_offsets find_call(const struct sim_thread *self, struct vm_place site,
                                    struct vm_place function) {
    if (sim.follows_python)
        site = python_call_site(self, site, function);
    return tracks_costs() ? arcs_find(site, function) : (struct arc_offsets){0};
}

static struct vm_place place_of(const struct vm_block *block) {
    return (struct vm_place){block->address, block->module};
}

/* A tail call to a function that is open would be charged nothing, so it needs no frame. That
 * bounds the stack of a program that loops by tail calls. Returns whether it pushed one. */
static bool tail_call(struct sim_thread *self, struct vm_place site, struct vm_place function,
                      uint64_t stack_pointer) {
    struct record_bank *bank = self->bank;
    if (!tracks_costs() || bank->top->stack_pointer != stack_pointer)
        return false;
    struct arc_offsets call = find_call(self, site, function);
    bool is_open = ((struct bank_function *)((char *)bank + call.function))->open_calls;
    if (is_open)
        ((struct bank_arc *)((char *)bank + call.arc))->count++;
    else
        call_stack_push(self, call, stack_pointer, bank->top->return_address);
    return !is_open;
}

/* One C++ coroutine gives way to another, which takes its place as called by whoever resumed it. */
static void replace_coroutine(struct sim_thread *self, struct vm_place function) {
    const struct bank_frame *top = self->bank->top;
    const struct record_arc *arc = &sim.record->arcs[arc_index(top)];
    uint64_t stack_pointer = top->stack_pointer, return_address = top->return_address;
    call_stack_pop(self);
    call_stack_push(self, arcs_find((struct vm_place){arc->site, arc->module}, function),
                    stack_pointer, return_address);
}

static void follow_tail_jump(struct sim_thread *self, const struct vm_transfer *transfer,
                             const struct vm_block *to) {
    /* A stub has started a stack, and the function that it jumps to is wanted as a trigger. */
    if (to->is_watched && self->bank->top == self->bank->base && self->stacks.rest.lacks_callers)
        unwind_start_stack(self, to);
    else
        tail_call(self, transfer->site, place_of(to), stack_pointer_of(self));
}

static void follow_call(struct sim_thread *self, const struct vm_transfer *transfer,
                        struct vm_place function) {
    if (transfer->loads_stack_pointer)
        switching_review_offer(self, true);
    call_stack_push(self, find_call(self, transfer->site, function), stack_pointer_of(self),
                    transfer->next);
    if (unwind_may_leave_stack(transfer))
        unwind_after_call(self, transfer);
}

static void follow_jit_call(struct sim_thread *self, const struct vm_transfer *transfer,
                            struct vm_place function) {
    struct jit_call call = jit_calls_prepare(self, transfer);
    if (call.is_tail_call)
        tail_call(self, call.site, function, self->bank->top->stack_pointer);
    else
        call_stack_push(self, find_call(self, call.site, function), stack_pointer_of(self),
                        call.return_address);
}

/* The first call through a PLT stub visits the dynamic linker, which then jumps to the function.
 * Both are shown as called from the original site. Returns whether the transfer is part of that. */
static bool follow_binding(struct sim_thread *self, const struct vm_transfer *transfer,
                           const struct vm_block *to) {
    struct binding *binding = &self->binding;
    struct bank_frame *top = self->bank->top;
    bool enters_resolver = transfer->from_lazy_stub && binding->is_pending;
    if (to->binds_lazily) {
        *binding = (struct binding){transfer->site, stack_pointer_of(self), transfer->next, true,
                                    !vm_is_call(transfer)};
        return true;
    }
    if (!enters_resolver) {
        if (!transfer->needs_lookup || !(top->marks & FRAME_RESOLVER) ||
            top->stack_pointer != stack_pointer_of(self))
            return false;
        /* The resolver may have bound other symbols meanwhile, which overwrites self->binding. So
         * the call site is read from the resolver's frame. */
        const struct record_arc *arc = &sim.record->arcs[tracks_costs() ? arc_index(top) : 0];
        *binding = (struct binding){{arc->site, arc->module},
                                    top->stack_pointer,
                                    top->return_address,
                                    false,
                                    top->landing != isa_resume_landing()};
        call_stack_pop(self);
    }
    binding->is_pending = false;
    if (!binding->is_tail_call)
        call_stack_push(self, find_call(self, binding->site, place_of(to)), binding->stack_pointer,
                        binding->return_address);
    else if (!tail_call(self, binding->site, place_of(to), binding->stack_pointer))
        return true;
    self->bank->top->marks |= enters_resolver ? FRAME_RESOLVER : 0;
    return true;
}

void tool_arrive(struct vm_thread *thread, const struct vm_transfer *transfer,
                 const struct vm_block *to) {
    struct sim_thread *self = sim_thread(thread);
    if (!to)
        totals_before_death(self);
    if (self->regions.variant == VARIANT_OFF) {
        if (vm_is_call(transfer))
            isa_note_call(&thread->cpu);
        return;
    }
    if (!transfer->taken)
        return;
    switching_thaw(self);
    if (to && isa_is_indirect(transfer->ending) && follow_binding(self, transfer, to))
        return;
    if (vm_is_call(transfer))
        follow_call(self, transfer, to ? place_of(to) : (struct vm_place){transfer->target, 0});
    else if (to && transfer->jit_call)
        follow_jit_call(self, transfer, place_of(to));
    else if (transfer->ending == ISA_END_RETURN ||
             (transfer->needs_lookup && !is_as_on_entry(self)))
        unwind_follow(self, transfer, to);
    else if (to && to->function_size && coroutines_is_transfer(self, transfer))
        replace_coroutine(self, place_of(to));
    else if (to && vm_may_be_tail_call(transfer, to))
        follow_tail_jump(self, transfer, to);
}

bool tool_may_link(struct vm_thread *thread, const struct vm_transfer *transfer) {
    const struct sim_thread *self = sim_thread(thread);
    return self->regions.variant == VARIANT_OFF ||
           !(unwind_may_leave_stack(transfer) || coroutines_is_transfer(self, transfer));
}

void tool_enter_handler(struct vm_thread *thread, struct vm_place interrupted,
                        struct vm_place handler, uint64_t return_address) {
    struct sim_thread *self = sim_thread(thread);
    self->stacks.interrupted = interrupted;
    if (self->regions.variant == VARIANT_OFF)
        isa_note_call(&thread->cpu);
    else
        call_stack_push(self, find_call(self, interrupted, handler), stack_pointer_of(self),
                        return_address);
}

/* A handler can make the interrupted code call a function, as Go's do to preempt and to panic.
 * That may return a little earlier, to the start of a sequence that must not be interrupted. */
void tool_leave_handler(struct vm_thread *thread) {
    enum { LONGEST_SEQUENCE = 20 }; /* in bytes */
    struct sim_thread *self = sim_thread(thread);
    struct vm_place site = self->stacks.interrupted;
    if (self->regions.variant == VARIANT_OFF || !site.address || thread->cpu.pc == site.address ||
        self->bank->top->stack_pointer == stack_pointer_of(self))
        return;
    uint64_t return_address = vm_return_address(thread);
    if (site.address - return_address <= LONGEST_SEQUENCE)
        call_stack_push(self, find_call(self, site, unwind_place_of(thread->cpu.pc)),
                        stack_pointer_of(self), return_address);
}
