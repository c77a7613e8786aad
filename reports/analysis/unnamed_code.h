/* Tells the user how to get names for a JIT's code, when that has none and is costly. */
#pragma once

#include "reports/profile.h"

/* Adds a notice to the profile, if one is due. */
void unnamed_code_add_notice(struct profile *profile);
