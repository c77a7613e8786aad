/* Gives each greenlet its own frames.
 *
 * Greenlets take turns on one range of the C stack, so the stack pointer does not tell them apart,
 * and a switch between two of the same depth looks like a plain return. A greenlet is named instead
 * by its outermost Python frame, and such a switch is noticed when Python code next runs.
 *
 * These run on the probe stack and in the dispatcher, with the meter empty. */
#pragma once

#include "tools/sim/python/guest_frames.h"

/* The interpreter is running a frame that is not the top one. If it belongs to a suspended
 * greenlet, this switches to that. */
void greenlets_resume(struct sim_thread *self, uint64_t running);

/* The top frame is a call of the evaluation function, for this frame of the interpreter's. It may
 * be the first call since a switch. Returns whether it starts a greenlet. */
bool greenlets_before_evaluation(struct sim_thread *self, uint64_t guest_frame);

/* A return has matched no frame, as happens after a switch between greenlets of different depths.
 */
void greenlets_after_stray_return(struct sim_thread *self);
