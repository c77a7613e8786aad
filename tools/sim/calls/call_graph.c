/* Decides what a transfer of control means for the shadow call stack.
 *
 * The stack pointer is the guide. After a return, a longjmp, an exception or a switch of
 * coroutines, it has the value that some open call would have returned with.
 *
 * Runs in the dispatcher. */
#include "tools/sim/calls/call_stack.h"
#include "tools/sim/python/python.h"
#include "tools/sim/regions/regions.h"
#include "tools/sim/totals.h"

enum {
    /* A search gives up after this many frames that lie a little above the wanted stack pointer, on
     * what seems to be the same stack. */
    SEARCH_DEPTH = 256,
    SAME_STACK = 1 << 20, /* a frame this close below the stack pointer has been abandoned */
};

static uint64_t stack_pointer_of(const struct sim_thread *self) {
    return isa_stack_pointer(&self->vm->cpu.registers);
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

/* Pops the frames above this one. They may be those of coroutines that will resume, so each stack
 * among them is saved. */
static void suspend_above(struct sim_thread *self, const struct bank_frame *kept) {
    struct suspended_stack *stack = NULL;
    for (; self->bank->top < kept; call_stack_pop(self)) {
        const struct bank_frame *frame = self->bank->top;
        if (!stack || frame->marks & FRAME_SUSPENDED) {
            stack = suspended_stack_at(&self->suspended, frame->stack_pointer);
            stack->depth = 0;
        }
        if (stack->depth < SUSPENDED_DEPTH)
            stack->frames[stack->depth++] = (struct suspended_frame){
                frame->stack_pointer, frame->return_address, frame->arc, frame->function};
    }
}

static void suspend_top(struct sim_thread *self) {
    self->bank->top->marks |= FRAME_SUSPENDED;
}

static bool resume_suspended(struct sim_thread *self, uint64_t stack_pointer, uint64_t target) {
    struct suspended_stack *stack = suspended_stack_at(&self->suspended, stack_pointer);
    if (!stack->depth || stack->frames[0].stack_pointer != stack_pointer ||
        stack->frames[0].return_address != target)
        return false;
    suspend_top(self);
    for (; stack->depth; stack->depth--) {
        const struct suspended_frame *frame = &stack->frames[stack->depth - 1];
        call_stack_push(self, (struct arc_offsets){frame->arc, frame->function},
                        frame->stack_pointer, frame->return_address);
        if (tracks_costs()) /* the call was counted when its frame was popped */
            ((struct bank_arc *)((char *)self->bank + frame->arc))->count--;
    }
    return true;
}

static const struct bank_frame *find_frame(const struct record_bank *bank, uint64_t stack_pointer) {
    uint64_t previous = bank->top->stack_pointer;
    unsigned outer_frames_seen = 0;
    for (const struct bank_frame *frame = bank->top;
         frame < bank->base && outer_frames_seen < SEARCH_DEPTH; frame++) {
        if (frame->stack_pointer == stack_pointer)
            return frame;
        outer_frames_seen += frame->stack_pointer > stack_pointer &&
                             frame->stack_pointer - previous <= SAME_STACK &&
                             frame->stack_pointer - stack_pointer <= SAME_STACK;
        previous = frame->stack_pointer;
    }
    return NULL;
}

/* Pops the top frame, and the frames of the functions that reached it by tail calls. */
static void return_from_top(struct sim_thread *self) {
    uint64_t stack_pointer = self->bank->top->stack_pointer,
             target = self->bank->top->return_address;
    do
        call_stack_pop(self);
    while (self->bank->top->stack_pointer == stack_pointer &&
           self->bank->top->return_address == target);
}

static void unwind(struct sim_thread *self, uint64_t target) {
    struct record_bank *bank = self->bank;
    uint64_t stack_pointer = stack_pointer_of(self),
             entered_with = isa_returned_from(stack_pointer);
    if (bank->top < bank->base && bank->top->return_address == target &&
        entered_with - bank->top->stack_pointer <= ISA_MOST_ARGUMENT_BYTES &&
        entered_with != bank->top[1].stack_pointer) {
        return_from_top(self);
        return;
    }
    const struct bank_frame *frame = find_frame(bank, entered_with);
    if (frame)
        suspend_above(self, frame);
    /* A stack that has moved, as Go's do, still has its return addresses. */
    if (frame || resume_suspended(self, entered_with, target) ||
        (bank->top < bank->base && bank->top->return_address == target)) {
        return_from_top(self);
        return;
    }
    for (frame = bank->top;
         stack_pointer - frame->stack_pointer - 1 < SAME_STACK && frame < bank->base;)
        frame++;
    suspend_above(self, frame);
    suspend_top(self);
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
    if (!transfer->taken ||
        (to && isa_is_indirect(transfer->ending) && follow_binding(self, transfer, to)))
        return;
    uint64_t stack_pointer = stack_pointer_of(self);
    if (vm_is_call(transfer))
        call_stack_push(self,
                        find_call(self, transfer->site,
                                  to ? place_of(to) : (struct vm_place){transfer->target, 0}),
                        stack_pointer, transfer->next);
    else if (transfer->ending == ISA_END_RETURN ||
             (transfer->needs_lookup && self->bank->top->stack_pointer != stack_pointer))
        unwind(self, transfer->target);
    else if (to && vm_may_be_tail_call(transfer, to))
        tail_call(self, transfer->site, place_of(to), stack_pointer);
}

void tool_enter_handler(struct vm_thread *thread, struct vm_place interrupted,
                        struct vm_place handler, uint64_t return_address) {
    struct sim_thread *self = sim_thread(thread);
    if (self->regions.variant == VARIANT_OFF)
        isa_note_call(&thread->cpu);
    else
        call_stack_push(self, find_call(self, interrupted, handler), stack_pointer_of(self),
                        return_address);
}
