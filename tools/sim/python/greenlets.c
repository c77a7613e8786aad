/* Suspends and resumes greenlets by their names; see greenlets.h. */
#include "tools/sim/python/greenlets.h"

#include "tools/sim/calls/call_stack.h"
#include "tools/sim/calls/switching.h"

/* The greenlets that run no Python code share a name, under which nobody looks. */
enum { NAMELESS = 1 };

static uint64_t own_name(const struct record_bank *bank) {
    for (const struct bank_frame *frame = bank->base; frame-- > bank->top;)
        if (is_python(frame))
            return frame->return_address;
    return NAMELESS;
}

/* The interpreter's frame of the innermost Python call, or 0. */
static uint64_t innermost_call(const struct record_bank *bank) {
    for (const struct bank_frame *frame = bank->top; frame < bank->base; frame++)
        if (is_python(frame))
            return frame->return_address;
    return 0;
}

static uint64_t first_shown(uint64_t guest_frame) {
    while (guest_frame && !shown_code(guest_frame))
        guest_frame = guest_word(guest_frame, interpreter.offsets.frame_back);
    return guest_frame;
}

static struct saved_stack take_greenlet(uint64_t running) {
    uint64_t name = 0;
    for (uint64_t frame = first_shown(running); frame;
         frame = first_shown(guest_word(frame, interpreter.offsets.frame_back)))
        name = frame;
    return name ? saved_stacks_take((struct saved_wish){.key = saved_key(name, 0)})
                : (struct saved_stack){0};
}

static void suspend(struct sim_thread *self) {
    self->python.is_between_greenlets = false;
    switching_suspend(self, own_name(self->bank));
}

/* The calls that made the switch have returned meanwhile. An exception may have ended more. */
static void return_to(struct sim_thread *self, uint64_t running) {
    struct record_bank *bank = self->bank;
    const struct bank_frame *kept = bank->top;
    while (kept < bank->base && !(is_python(kept) && kept->return_address == running))
        kept++;
    while (bank->top < kept && (kept < bank->base || !is_python(bank->top)))
        call_stack_pop(self);
}

void greenlets_resume(struct sim_thread *self, uint64_t running) {
    /* Most often an exception has only ended some calls. */
    for (const struct bank_frame *frame = self->bank->top; is_python(frame); frame++)
        if (frame->return_address == running)
            return;
    struct saved_stack stack = take_greenlet(running);
    if (!stack.top)
        return;
    suspend(self);
    switching_resume(self, stack);
    return_to(self, running);
}

static void pop_native_calls_below(struct sim_thread *self, uint64_t stack_pointer) {
    while (self->bank->top->stack_pointer < stack_pointer && !is_python(self->bank->top))
        call_stack_pop(self);
}

/* The first stray return comes straight after the C stack has been replaced, when the interpreter's
 * state is not safe to read. The function that it returns to puts that right. */
void greenlets_after_stray_return(struct sim_thread *self) {
    struct python_thread *python = &self->python;
    if (self->bank->top < self->bank->base) {
        suspend(self);
        python->is_between_greenlets = true;
    } else if (python->is_between_greenlets) {
        python->is_between_greenlets = false;
        struct saved_stack stack = take_greenlet(running_frame(python->thread_state));
        if (!stack.top)
            return;
        switching_forget(self);
        switching_resume(self, stack);
        pop_native_calls_below(self, isa_stack_pointer(&self->vm->cpu.registers));
    }
}

/* Whether an evaluation is open, as none is in a new greenlet. It may have only its shim left,
 * while the end of its last frame runs a finaliser. Since 3.15 one more shim lies below all frames.
 * This comes before every evaluation, so it does not look the frames' code up. */
static bool is_in_evaluation(uint64_t caller) {
    return caller && (interpreter.offsets.minor < 15 || !is_shim(caller) ||
                      guest_word(caller, interpreter.offsets.frame_back));
}

bool greenlets_before_evaluation(struct sim_thread *self, uint64_t guest_frame) {
    unsigned back = interpreter.offsets.frame_back;
    uint64_t caller = running_frame(self->python.thread_state);
    if (caller == guest_frame) /* the tail-call interpreter has linked it and its shim already */
        caller = guest_word(guest_word(caller, back), back);
    struct record_bank *bank = self->bank;
    bool has_caller = is_in_evaluation(caller);
    if (bank->top == bank->base || (has_caller && !self->python.has_greenlets))
        return false;
    uint64_t ours = innermost_call(bank);
    if (caller == ours || first_shown(caller) == ours)
        return false;
    struct saved_stack stack = take_greenlet(caller);
    if (has_caller && !stack.top)
        return false;
    self->python.has_greenlets = true;
    struct bank_frame evaluation = *bank->top;
    call_stack_pop(self);
    suspend(self);
    if (stack.top)
        switching_resume(self, stack);
    pop_native_calls_below(self, evaluation.stack_pointer + 1);
    switching_reopen(self, evaluation);
    return !has_caller;
}
