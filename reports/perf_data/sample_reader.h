/* Turns the samples of a perf.data into a profile and a tree of stacks.
 *
 * A sample costs its period. Each thread is a part. Calls have costs but no counts. */
#pragma once

#include "reports/analysis/remarks.h"
#include "reports/analysis/stacks.h"
#include "reports/perf_data/perf_data.h"

/* Fills an empty profile, and adds to the stacks. Objects that cannot be named are remarked on.
 * Inlined functions are shown in both unless the stacks hide them. Returns why the samples cannot
 * be read, or NULL. */
const char *samples_read(const struct perf_data *data, struct profile *profile,
                         struct stacks *stacks, struct remarks *remarks);
