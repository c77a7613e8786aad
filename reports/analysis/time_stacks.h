/* Stacks weighted by native time, for a run's flame graph.
 *
 * Only cycles are sampled. Time in the kernel and in waits is known for each function and each pair
 * of caller and callee, so its stacks are rebuilt from those: a function's time is shared among its
 * callers in proportion to their calls' costs. That is exact unless a function on the way is
 * reached from several places that use it differently. */
#pragma once

#include "reports/analysis/stacks.h"

/* Adds the events Active, Busy, User, Kernel and Blocked, whose stacks start at the frames
 * "[user code]", "[kernel]" and "[waiting]". The first event of the stacks must be cycles, if there
 * is any. Does nothing if the profile lacks the time events. */
void stacks_add_times(struct stacks *stacks, const struct profile *profile);
