/* Reads spin-waiting out of a profile; see spinning.h. */
#include "reports/analysis/spinning.h"

#include <math.h>
#include <string.h>

enum { WORTH_SHOWING = 5 }; /* in percent */

const struct spin_event SPIN_EVENTS[SPIN_EVENT_COUNT] = {
    [SPIN_IR] = {"SpinIr", "Ir", "Instructions spent spin-waiting"},
    [SPIN_CYCLES] = {"SpinCycles", "Cycles", "Cycles spent spin-waiting"},
    [SPIN_TIME] = {"SpinTime", "Time", "Nanoseconds spent spin-waiting"},
};

bool spinning_is_event(const char *name) {
    for (size_t i = 0; i < SPIN_EVENT_COUNT; i++)
        if (strcmp(name, SPIN_EVENTS[i].name) == 0)
            return true;
    return false;
}

uint8_t *spinning_percentages(const struct profile *profile) {
    bool has_cycles = profile_find_event(profile, SPIN_EVENTS[SPIN_CYCLES].name) >= 0;
    const struct spin_event *event = &SPIN_EVENTS[has_cycles ? SPIN_CYCLES : SPIN_IR];
    int spin = profile_find_event(profile, event->name);
    int whole = profile_find_event(profile, event->whole);
    if (spin < 0 || whole < 0)
        return NULL;
    size_t count = profile->functions.count;
    struct {
        double spin, whole;
    } *sums = memory_allocate(count + 1, sizeof *sums);
    ARRAY_EACH (struct profile_part *const, part, &profile->parts) {
        ARRAY_EACH (const struct profile_cost, cost, &(*part)->costs) {
            sums[cost->function].spin += (double)profile_value(profile, cost->values, spin);
            sums[cost->function].whole += (double)profile_value(profile, cost->values, whole);
        }
    }
    uint8_t *percentages = memory_allocate(count + 1, 1);
    for (size_t i = 0; i < count; i++)
        if (sums[i].spin > 0 && sums[i].spin <= sums[i].whole)
            percentages[i] = (uint8_t)lround(100 * sums[i].spin / sums[i].whole);
    free(sums);
    return percentages;
}

char *spinning_cell(const uint8_t *percentages, uint32_t function) {
    return percentages && percentages[function] >= WORTH_SHOWING
               ? memory_format("%u%%", percentages[function])
               : NULL;
}

void spinning_add_metric(struct metrics *metrics, const struct profile *profile) {
    size_t event = SPIN_TIME;
    if (!metrics->items[0].is_duration)
        event = strcmp(metrics->items[0].name, "Cycles") == 0 ? SPIN_CYCLES : SPIN_IR;
    metrics_add(metrics, profile, SPIN_EVENTS[event].name);
}

bool spinning_remove_metrics(struct metrics *metrics) {
    size_t count = metrics->count;
    metrics->count = 0;
    for (size_t i = 0; i < count; i++)
        if (!spinning_is_event(metrics->items[i].name))
            metrics->items[metrics->count++] = metrics->items[i];
    return metrics->count < count;
}
