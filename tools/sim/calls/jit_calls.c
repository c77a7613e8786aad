/* Recognises the jumps by which a JIT's functions are called.
 *
 * A JIT seldom calls a function directly. V8 calls a builtin, which finds the function and jumps to
 * it, and may first move the return address to make room for arguments. HotSpot's interpreter
 * pushes a return address of its own making, and jumps. Nothing says where such functions start, so
 * the stack has to tell: a jump is a call if the word on top of the stack is a return address.
 * Where calls push nothing, the link register stands for that word.
 *
 * A function without a frame may look like that at a jump within itself. That does little harm,
 * since the report drops a function's calls into its own middle.
 *
 * Runs in the dispatcher. */
#include "tools/sim/calls/jit_calls.h"

#include "tools/sim/calls/call_stack.h"
#include "tools/sim/calls/sites.h"
#include "tools/sim/calls/switching.h"
#include "tools/sim/jit/jit.h"
#include "tools/sim/regions/regions.h"
#include "vm/load/code_ranges.h"

enum {
    MOST_ABANDONED = 4,       /* a helper may drop its own return address, and jump on */
    SHORT_JUMP = 1 << 7,      /* in bytes */
    USUAL_FUNCTION = 1 << 12, /* likewise */
};

struct stack_top {
    uint64_t address, word;
};

static struct stack_top read_stack_top(const struct sim_thread *self) {
    return (struct stack_top){isa_stack_pointer(&self->vm->cpu.registers),
                              vm_return_address(self->vm)};
}

static bool is_as_on_entry(const struct bank_frame *frame, struct stack_top top) {
    return frame->stack_pointer == top.address && frame->return_address == top.word;
}

/* The open call whose return address is on top of the stack, or NULL. */
static const struct bank_frame *find_open_call(const struct sim_thread *self,
                                               struct stack_top top) {
    const struct record_bank *bank = self->bank;
    const struct bank_frame *frame = bank->top;
    for (; frame <= bank->top + MOST_ABANDONED && !switching_is_rest(bank, frame); frame++)
        if (is_as_on_entry(frame, top))
            return frame;
    /* All calls from an interpreter may share a return address. So this may be a new call, and not
     * the old one moved, if a frame has been set up in between. */
    frame = bank->top;
    uint64_t frame_pointer = isa_frame_pointer(&self->vm->cpu.registers);
    bool has_frame = frame_pointer >= top.address && frame_pointer < frame->stack_pointer;
    return frame < bank->base && frame->return_address == top.word && !has_frame ? frame : NULL;
}

static struct vm_place function_of_top(const struct sim_thread *self) {
    const struct record_function *function =
        &sim.record->functions[function_index(self->bank->top)];
    return (struct vm_place){function->address, function->module};
}

/* Most direct jumps stay in their function. A trampoline is a function that only jumps. */
static bool leaves_function(const struct sim_thread *self, const struct vm_transfer *transfer) {
    uint64_t entry = function_of_top(self).address, site = transfer->site.address;
    uint64_t distance = greater(site, transfer->target) - lesser(site, transfer->target);
    return transfer->target < entry ||
           (transfer->target != entry && jit_function_starts_at(transfer->target)) ||
           distance >= (site == entry ? SHORT_JUMP : USUAL_FUNCTION);
}

/* A real return address without an open call was left on the stack by one that has ended. But a
 * jump that is known to make calls is believed. A link register keeps an old address through all of
 * an interpreter's jumps, so it counts only on the way to a function that the JIT has named. */
static bool is_made_return_address(uint64_t address, const struct vm_transfer *transfer) {
    uint8_t before[8];
    if (!ISA_CALL_PUSH && !jit_function_starts_at(transfer->target))
        return false;
    return code_ranges_kind_at(address) != CODE_NONE &&
           (transfer->has_called_jit || !vm_read(before, address - sizeof before, sizeof before) ||
            !isa_final_call_length(before));
}

static enum vm_jit_call find_call(struct sim_thread *self, const struct vm_transfer *transfer) {
    struct stack_top top = read_stack_top(self);
    if (top.word == transfer->target)
        return VM_NO_JIT_CALL;
    /* This comes before any frame is thawed, since generated code sees the stack that way. */
    bool is_tail_call =
        !switching_is_rest(self->bank, self->bank->top) && is_as_on_entry(self->bank->top, top);
    if (transfer->ending == ISA_END_JUMP)
        return is_tail_call && tracks_costs() && leaves_function(self, transfer) ? VM_JIT_TAIL_CALL
                                                                                 : VM_NO_JIT_CALL;
    if (is_tail_call)
        return VM_JIT_TAIL_CALL;
    switching_thaw(self);
    /* A jump that loads the stack pointer is more likely a return, or a switch of stacks. */
    return find_open_call(self, top) ||
                   (!transfer->needs_lookup && is_made_return_address(top.word, transfer))
               ? VM_JIT_OTHER_CALL
               : VM_NO_JIT_CALL;
}

/* Where the return address is in a register, any code may return by a jump. Go's preemption does.
 */
static bool returns_by_jump(struct sim_thread *self, const struct vm_transfer *transfer) {
    if (transfer->ending != ISA_END_INDIRECT_JUMP || transfer->loads_stack_pointer)
        return false;
    const struct bank_frame *top = switching_thaw(self);
    return top->return_address == transfer->target &&
           isa_stack_pointer(&self->vm->cpu.registers) - top->stack_pointer <=
               ISA_MOST_ARGUMENT_BYTES;
}

void tool_examine_jump(struct vm_thread *thread, struct vm_transfer *transfer) {
    struct sim_thread *self = sim_thread(thread);
    if (self->regions.variant == VARIANT_OFF)
        return;
    if (!ISA_CALL_PUSH && returns_by_jump(self, transfer)) {
        sites_note(transfer->site, SITE_IS_RETURN);
        transfer->ending = ISA_END_RETURN;
        transfer->needs_lookup = true;
        return;
    }
    /* Linking such a jump even once would leave the frames of its later returns open. */
    if (!ISA_CALL_PUSH && transfer->ending == ISA_END_INDIRECT_JUMP)
        transfer->needs_lookup |= sites_fact(transfer->site) == SITE_IS_RETURN;
    if (code_ranges_kind_at(transfer->target) != CODE_OF_JIT)
        return;
    transfer->jit_call = find_call(self, transfer);
    /* HotSpot takes an exception to its handler by dropping frames and jumping, without ever
     * loading the stack pointer. */
    if (!transfer->jit_call && transfer->ending == ISA_END_INDIRECT_JUMP)
        transfer->needs_lookup |=
            isa_stack_pointer(&thread->cpu.registers) > switching_thaw(self)->stack_pointer;
}

struct jit_call jit_calls_prepare(struct sim_thread *self, const struct vm_transfer *transfer) {
    struct record_bank *bank = self->bank;
    struct stack_top top = read_stack_top(self);
    const struct bank_frame *open = find_open_call(self, top);
    if (!open) {
        while (switching_thaw(self) < bank->base &&
               top.address - bank->top->stack_pointer <= SAVED_RANGE)
            call_stack_pop(self);
        return (struct jit_call){false, transfer->site, top.word};
    }
    while (bank->top < open)
        call_stack_pop(self);
    /* The jumps since the return address was moved have not been followed. So the caller is the
     * last function that was seen to start. */
    bool has_moved = open->stack_pointer != top.address && tracks_costs();
    return (struct jit_call){true, has_moved ? function_of_top(self) : transfer->site, top.word};
}
