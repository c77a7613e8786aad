/* Notes a fingerprint of the command's environment in its profile. */
#pragma once

#include "reports/profile.h"

/* The digests are made with the user's key, which the first run makes in the cache folder. Where it
 * cannot be kept, the fingerprint has no digests. See reports/analysis/circumstances.h. */
void run_environment_note(struct profile *profile);
