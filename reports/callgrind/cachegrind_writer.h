/* Writes a profile in cachegrind's format: the self costs of lines, with no calls. */
#pragma once

#include "reports/profile.h"

/* Of the notes, those about caches are written. Returns 0 or a negative errno. */
int cachegrind_write(const struct profile *profile, const struct profile_part *part, int fd);
