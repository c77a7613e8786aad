/* Turns the spins of flow graphs into costs. An instruction's spin-waiting is its share of
 * executions that spun. What a loop calls waits with it, and what calls the loop includes it.
 *
 * A profile does not say which of a function's callers caused which of its costs. So where there
 * are several, each gets its part in proportion to the cost of its calls. */
#pragma once

#include "tools/cli/spin/flow.h"

/* Fills in the event `spin`, for each cost and call of the part, from the event `whole`. */
void shares_record(struct profile *profile, struct profile_part *part, const struct flows *flows,
                   size_t whole, size_t spin);

/* Returns about how much of an event shares_record would count as spin-waiting. */
double shares_estimate(const struct flows *flows, size_t whole);
