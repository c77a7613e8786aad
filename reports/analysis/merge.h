/* Adding profiles up, and choosing among their parts. */
#pragma once

#include "reports/analysis/remarks.h"

/* Appends the parts of `from`. Returns why that is impossible, or NULL. */
const char *merge_profiles(struct profile *into, const struct profile *from,
                           struct remarks *remarks);

/* Merges all parts into one normalized part, which every reader of the callgrind format accepts. */
void merge_parts(struct profile *profile);

/* Drops the parts of other processes and threads; 0 stands for any. Returns how many are left. */
size_t select_parts(struct profile *profile, int32_t pid, int32_t tid);

/* Replaces each part that has subtotals for its threads by a part for each thread. Those have
 * totals but no functions, so select_parts can then choose among them. */
void split_into_threads(struct profile *profile);
