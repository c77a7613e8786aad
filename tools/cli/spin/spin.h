/* Finds the spin-waiting in a finished profile, from its counts and the machine code, so that it
 * costs the run nothing. docs/internals/spinning.md describes the method. */
#pragma once

#include "reports/profile.h"

/* Looks at the parts from this index on. If enough of them is spin-waiting to matter, the profile
 * gains the events of reports/analysis/spinning.h and a notice. No other count changes. */
void spin_mark(struct profile *profile, size_t first_part);
