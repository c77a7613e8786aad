/* Finds the spin-waiting in a finished profile, from its counts and the machine code, so that it
 * costs the run nothing. docs/internals/spinning.md describes the method. */
#pragma once

#include "reports/profile.h"

/* If enough of the part is spin-waiting to matter, this fills in the events of
 * reports/analysis/spinning.h, and adds them to the profile if need be. No other count changes. The
 * part is normalised, and its inlined code is not yet made into functions. */
void spin_mark(struct profile *profile, struct profile_part *part);

/* Says how much of the parts from this index on was marked, unless that is too little to matter. */
void spin_add_notice(struct profile *profile, size_t first_part);
