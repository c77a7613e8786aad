/* Clocks that follow the simulation, for --repeatable.
 *
 * A process's time advances by the cycles that its threads run, and by the length of each sleep or
 * timeout that runs its course. Waiting for anything else takes no time. Sleeps really sleep. */
#pragma once

#include "vm/linux/thread.h"

/* `elapsed_ns` is how much time has passed before this program's exec. */
void simulated_time_start(uint64_t elapsed_ns, uint32_t megahertz);

uint64_t simulated_time_elapsed(struct vm_thread *thread);
/* The calling thread's cycle counter. */
uint64_t simulated_time_stamp(void);

/* Replaces isa_guest_call: answers what reads a clock, and translates deadlines. */
long simulated_time_call(struct vm_thread *thread, const struct isa_call *call);
