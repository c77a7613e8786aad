/* Sums the time events, and decides when reports should go by them; see native_time.h. */
#include "reports/analysis/native_time.h"

#include <string.h>

/* Starting any program takes some milliseconds in the kernel, more or less in each run. That must
 * not change what a report shows. */
enum { LEAST_PERCENT = 20, LEAST_NS = 50000000 };

static uint64_t total_of(const struct profile *profile, const char *name) {
    struct metric metric;
    return metric_find(profile, name, &metric) && metric.is_duration
               ? metric_total(profile, &metric)
               : 0;
}

struct time_split time_of_threads(const struct profile *profile) {
    return (struct time_split){total_of(profile, "User"), total_of(profile, "Kernel"),
                               total_of(profile, "Blocked")};
}

static uint64_t number_after(const char *text, const char *key) {
    const char *found = strstr(text, key);
    return found ? strtoull(found + strlen(key), NULL, 10) : 0;
}

bool time_of_run(const struct profile *profile, struct time_split *split) {
    const char *note = profile_note(profile, PROFILE_NOTE_RUN_TIME);
    if (!note)
        return false;
    struct time_split run = {number_after(note, "User="), number_after(note, "Kernel="),
                             number_after(note, "Wait=")};
    if (!time_split_total(run))
        return false;
    *split = run;
    return true;
}

enum time_focus focus_of_split(struct time_split split) {
    uint64_t outside = cost_add(split.kernel, split.waiting),
             hundredth = time_split_total(split) / 100;
    if (outside < LEAST_NS || outside < hundredth * LEAST_PERCENT)
        return FOCUS_CYCLES;
    return split.waiting < hundredth * LEAST_PERCENT / 2 ? FOCUS_BUSY : FOCUS_ACTIVE;
}

enum time_focus focus_of_run(const struct profile *profile) {
    struct time_split run, threads = time_of_threads(profile);
    if (!time_split_total(threads) || !time_of_run(profile, &run))
        return focus_of_split(threads);
    enum time_focus focus = focus_of_split(run);
    threads.waiting = 0;
    return focus == FOCUS_CYCLES ? focus_of_split(threads) : focus;
}

void metrics_add_times(struct metrics *metrics, const struct profile *profile,
                       enum time_focus focus) {
    const char *const names[] = {focus == FOCUS_BUSY ? "Busy" : "Active", "User", "Kernel",
                                 "Blocked"};
    for (size_t i = 0; i < LENGTH_OF(names); i++)
        metrics_add(metrics, profile, names[i]);
}

void metrics_rank_without_idle(struct metrics *metrics, const struct profile *profile) {
    if (!metrics->count || !total_of(profile, "Idle"))
        return;
    const char *first = metrics->items[0].name;
    const char *name = !strcmp(first, "Time")   ? "Active"
                       : !strcmp(first, "Wait") ? "Blocked"
                                                : NULL;
    if (!name || !metrics_add(metrics, profile, name))
        return;
    for (size_t i = 0; i < metrics->count; i++)
        if (!strcmp(metrics->items[i].name, name))
            metrics->rank = i;
}
