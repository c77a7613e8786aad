/* Finds the calls that are open in a stopped thread, by the unwind tables of its code. Where there
 * are none, as in a JIT's code, it follows frame pointers for as long as they make sense. */
#include "tools/attach/internal.h"

enum { MOST_CALLS = 1 << 17, USUAL_WINDOW = 1 << 13, LARGEST_WINDOW = 1 << 23, RED_ZONE = 128 };

/* The part of the stack that has been copied. */
struct window {
    pid_t tid;
    ARRAY(unsigned char) bytes;
};

static uint64_t stack_pointer_of(const struct unwind_frame *frame) {
    return frame->registers[UNWIND_MACHINE.stack_pointer];
}

static void copy_stack(struct window *window, struct unwind_frame *frame, size_t size) {
    ARRAY_RESERVE(&window->bytes, size);
    frame->stack_address = stack_pointer_of(frame) - RED_ZONE;
    frame->stack = (struct cursor){
        .at = window->bytes.items,
        .left = process_read(window->tid, window->bytes.items, frame->stack_address, size)};
}

static enum unwind_result follow_frame_pointer(pid_t tid, struct unwind_frame *frame) {
    uint64_t base = frame->registers[INJECTION_FRAME_POINTER], saved[2];
    if (base - stack_pointer_of(frame) > LARGEST_WINDOW || base % sizeof base ||
        process_read(tid, saved, base, sizeof saved) != sizeof saved)
        return UNWIND_NO_RULE;
    frame->registers[INJECTION_FRAME_POINTER] = saved[0];
    frame->registers[UNWIND_MACHINE.program_counter] = saved[1];
    frame->registers[UNWIND_MACHINE.stack_pointer] = base + sizeof saved;
    frame->address = saved[1] - 1;
    return UNWIND_STEPPED;
}

static bool leave_signal_frame(pid_t tid, struct unwind_frame *frame) {
    uint8_t code[8] = {0};
    struct native_frame interrupted;
    process_read(tid, code, frame->registers[UNWIND_MACHINE.program_counter], sizeof code);
    size_t offset = injection_signal_frame_offset(code);
    if (!offset || process_read(tid, &interrupted, stack_pointer_of(frame) + offset,
                                sizeof interrupted) != sizeof interrupted)
        return false;
    frame->known = injection_unwind_registers(&interrupted, frame->registers);
    frame->address = interrupted.pc;
    return true;
}

/* Returns whether the frame is now its caller's. */
static bool step(struct attempt *attempt, struct window *window, struct unwind_frame *frame) {
    const struct code_mapping *mapping = survey_find(attempt, frame->address);
    if (!mapping)
        return false;
    if (survey_is_vdso(mapping) && leave_signal_frame(window->tid, frame))
        return survey_find(attempt, frame->address);
    bool has_tables = mapping->file->fd >= 0 || survey_is_vdso(mapping);
    enum unwind_result result =
        unwind_step(&attempt->unwinder, frame, has_tables ? &mapping->place : NULL);
    for (size_t size = USUAL_WINDOW; result == UNWIND_STACK_ENDED && size <= LARGEST_WINDOW;
         size *= 4) {
        copy_stack(window, frame, size);
        result = unwind_step(&attempt->unwinder, frame, &mapping->place);
    }
    if (result == UNWIND_NO_RULE)
        result = follow_frame_pointer(window->tid, frame);
    return result == UNWIND_STEPPED && survey_find(attempt, frame->address);
}

void callers_find(struct attempt *attempt, const struct traced_thread *thread, open_calls *calls) {
    struct window window = {.tid = thread->tid};
    struct unwind_frame frame = {.address = thread->native.frame.pc};
    frame.known = injection_unwind_registers(&thread->native.frame, frame.registers);
    copy_stack(&window, &frame, USUAL_WINDOW);
    for (size_t count = 0; count < MOST_CALLS; count++) {
        uint64_t address = frame.address, stack_pointer = stack_pointer_of(&frame);
        if (!step(attempt, &window, &frame))
            break;
        uint64_t resumes_at = frame.registers[UNWIND_MACHINE.program_counter];
        /* The code that returns from a signal handler is no caller. The interrupted code is. */
        bool is_signal = frame.address == resumes_at;
        /* With a link register, a function that was stopped need not have moved the stack pointer.
         */
        bool may_be_leaf = !count || ARRAY_LAST(calls).interrupted;
        if (is_signal && count)
            ARRAY_LAST(calls).interrupted = resumes_at;
        else if (is_signal || stack_pointer_of(&frame) < stack_pointer + !may_be_leaf)
            break;
        else
            ARRAY_PUSH(calls,
                       (struct attach_call){address, stack_pointer_of(&frame), resumes_at, 0});
    }
    ARRAY_FREE(&window.bytes);
}
