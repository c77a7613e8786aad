/* Turns the real wait of a system call into the one that it would have had natively. Call these
 * only while estimates_time(). */
#pragma once

#include "tools/sim/kernel/kernel.h"

void waits_before_call(struct sim_thread *self, const struct isa_call *call);
/* Sets the wait and the idle time in the costs, and moves the thread's path on by them. */
void waits_after_call(struct sim_thread *self, const struct isa_call *call, long result,
                      struct kernel_costs *costs);
