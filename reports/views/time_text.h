/* How reports spell costs and times for people. */
#pragma once

#include "reports/analysis/native_time.h"
#include "reports/base/text.h"

/* Three digits and a unit, as in "1.50 s" or "312 ms". */
struct text_number text_duration(uint64_t nanoseconds);

/* A duration or a count, as the metric requires. */
struct text_number text_cost(const struct metric *metric, uint64_t cost);

/* As in "1.58 s: 3% user code, 1% kernel, 96% waiting". Free the result. */
char *time_split_text(struct time_split split);
