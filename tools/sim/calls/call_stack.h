/* A thread's stack of open calls. Generated code handles plain calls and returns by itself; this
 * is the definition of what it does, and handles all else. */
#pragma once

#include "tools/sim/calls/arcs.h"

void call_stack_init(struct sim_thread *self);

/* A frame with the same stack pointer and return address as the one below it is a tail call's, and
 * they are popped together. */
void call_stack_push(struct sim_thread *self, struct arc_offsets call, uint64_t stack_pointer,
                     uint64_t return_address);
void call_stack_pop(struct sim_thread *self);
void call_stack_close_all(struct sim_thread *self);

/* Call this at the end of an epoch. A frame holds the packed totals at its entry, which are about
 * to lose their meaning. So this ages the new frames: it keeps 64-bit entry totals for the
 * outermost call of each function. */
void call_stack_age(struct sim_thread *self);
/* Puts the open calls, all aged, into the empty bank of a child about to be forked. */
void call_stack_copy(struct record_bank *to, const struct record_bank *from);
