/* --repeatable: the processes of a run take turns, so that they interleave alike in every run.
 *
 * Only the holder of the turn runs guest code. It gives the turn up at a system call. The next turn
 * starts once the call has had all its effects, which is when every process is asleep or dead, and
 * goes to the next process in the circle that is not blocked. So what a read finds in a pipe, which
 * child a wait reaps and where SIGCHLD arrives do not depend on timing.
 *
 * A process that starts a thread, or keeps the others waiting too long, loses its slot in the
 * circle and runs freely until its next exec. */
#pragma once

#include "vm/linux/thread.h"
#include "vm/repeatable/run_state.h"

/* Before a program's first instruction. Returns when it is this process's turn. */
void turns_start(struct run_state *shared);
/* Wraps syscalls_carry_out, and returns when it is this process's turn again. */
long turns_call(struct vm_thread *thread, struct isa_call *call);
/* Before an exec that the runtime does not follow. It may be called when the option is off. */
void turns_leave(void);
