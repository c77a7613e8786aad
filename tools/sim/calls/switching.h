/* Gives each of the guest's stacks its own frames: a thread's call stack holds only the calls of
 * the fiber, goroutine or greenlet that is running. A call is charged while its stack runs, and for
 * nothing else.
 *
 * A stack that resumes leaves its frames in saved form, as the `rest` of the call stack. The live
 * frames start with a stand-in for the outermost call of each function there, since only those
 * calls are charged. No return matches a stand-in, so the dispatcher gets to thaw the saved frames,
 * one at a time. A switch thus takes no longer for deep recursion, nor for more stacks.
 *
 * Some schedulers, such as Go's, are called on a stack of their own and never return. Their frames
 * go on top of the caller's, like any call's. But by the time that they leave, another thread may
 * have resumed the caller. So such a call offers a copy of its callers at once, until its site has
 * been seen to return. */
#pragma once

#include "tools/sim/calls/saved_stacks.h"

/* Whether the live frames end here, and the saved ones follow. */
static inline bool switching_is_rest(const struct record_bank *bank,
                                     const struct bank_frame *frame) {
    return frame == bank->base || frame->marks & FRAME_STAND_IN;
}

void switching_thaw_one(struct sim_thread *self);

/* Makes the top frame that of the innermost open call, if there is one, and returns it. */
static inline struct bank_frame *switching_thaw(struct sim_thread *self) {
    if (self->stacks.rest.top && switching_is_rest(self->bank, self->bank->top))
        switching_thaw_one(self);
    return self->bank->top;
}

/* Saves the open calls, and leaves the call stack empty. The name may be 0. */
void switching_suspend(struct sim_thread *self, uint64_t name);
/* Puts a stack that has been taken onto an empty call stack. */
void switching_resume(struct sim_thread *self, struct saved_stack stack);
/* Pushes a frame again, whose call was counted when it was popped. */
void switching_reopen(struct sim_thread *self, struct bank_frame frame);
/* Lets go of the saved frames under the live ones, as all calls are closed. */
void switching_forget(struct sim_thread *self);

/* The top frame is a call that was made on another stack. */
void switching_offer(struct sim_thread *self, struct vm_place site);
/* Withdraws the offer if its call has ended. */
void switching_review_offer(struct sim_thread *self, bool may_have_returned);

/* Go's scheduler may sleep for as long as its thread has no work, which is no cost of the goroutine
 * that ran last. So from its first system call on, its frames stand alone. */
void switching_before_syscall(struct sim_thread *self);

/* Tells the user that a stack ran without the frames of its callers. */
void switching_lost_track(void);
