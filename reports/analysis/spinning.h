/* Spin-waiting, as a profile records it. For each of a few events, another holds the part of it
 * that went to spin-waiting. A profile has those only if there was some. tools/cli/spin/ finds it.
 */
#pragma once

#include "reports/analysis/metric.h"

struct spin_event {
    const char *name, *whole, *meaning;
};

enum { SPIN_IR, SPIN_CYCLES, SPIN_TIME, SPIN_EVENT_COUNT };

extern const struct spin_event SPIN_EVENTS[SPIN_EVENT_COUNT];

/* Such an event is known by instruction, but is not divided among a part's subtotals. */
bool spinning_is_event(const char *name);

/* Returns, by function, the percentage of its own cycles that went to spin-waiting, or of its
 * instructions if the profile has no cycles. The caller frees it. NULL if nothing spun. */
uint8_t *spinning_percentages(const struct profile *profile);

/* Returns a function's percentage for a table's cell, allocated; or NULL if it is tiny or there are
 * no percentages. */
char *spinning_cell(const uint8_t *percentages, uint32_t function);

/* Appends the metric that tells how much of the first one is spin-waiting, if there is one. */
void spinning_add_metric(struct metrics *metrics, const struct profile *profile);
/* Removes such metrics, and returns whether there were any. */
bool spinning_remove_metrics(struct metrics *metrics);
