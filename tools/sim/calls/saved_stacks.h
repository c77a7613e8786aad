/* The open calls of the stacks that are not running. All threads share them, since a stack may
 * resume on any.
 *
 * A saved frame never changes, and points to its caller's. So a stack that is suspended again saves
 * only the calls that it has made since it resumed. A frame holds no address on the guest's stack,
 * only the distance to its caller's, so a stack moves by a change of one number. */
#pragma once

#include "tools/sim/sim.h"

struct saved_frame {
    struct saved_frame *caller;
    const struct saved_frame *outer; /* the nearest caller that is_outermost */
    uint64_t return_address;
    uint64_t rise;  /* the caller's stack pointer less this frame's */
    uint64_t reach; /* likewise for the last caller that seems to be on the same stack */
    uint32_t arc, function, marks;
    uint32_t references;
    bool is_outermost; /* no caller is a call of the same function */
};

/* No function's frame on the guest's stack is taken to be larger than this. */
enum { LARGEST_FRAME = 1 << 23 };

/* A stack is filed under its name if it has one, and otherwise under the small range of addresses
 * that its top frame is in. Two stacks that both still exist never share such a range. */
enum { SAVED_RANGE = 1 << 10 };

static inline uint64_t saved_key(uint64_t name, uint64_t stack_pointer) {
    return name ? ~name : stack_pointer / SAVED_RANGE;
}

/* Files a copy of the frames from `top` up to `end`, on top of `under`, in place of any stack that
 * has this key. Frames with the mark FRAME_FIRST_OF_FUNCTION become outermost. Returns the copy's
 * top frame, or NULL if there is no memory. */
const struct saved_frame *saved_stacks_put(uint64_t key, struct saved_stack under,
                                           const struct bank_frame *top,
                                           const struct bank_frame *end);

/* Says which stack is wanted. A field that is 0 accepts any. */
struct saved_wish {
    uint64_t key;
    uint64_t stack_pointer, slack; /* its top frame's is at most `slack` from this */
    uint64_t return_address;
    const struct saved_frame *top;
};

/* Removes a stack, and gives the caller its reference. `top` is NULL if none fits. */
struct saved_stack saved_stacks_take(struct saved_wish wish);
void saved_stacks_release(struct saved_frame *top);

static inline struct saved_stack saved_stack_under_top(struct saved_stack stack) {
    return (struct saved_stack){stack.top->caller, stack.stack_pointer + stack.top->rise,
                                stack.lacks_callers};
}

static inline struct bank_frame saved_frame_live_form(const struct saved_frame *saved,
                                                      uint64_t stack_pointer) {
    return (struct bank_frame){.function = saved->function,
                               .stack_pointer = stack_pointer,
                               .return_address = saved->return_address,
                               .arc = saved->arc,
                               .marks = saved->marks | FRAME_RESUMED};
}
