/* Figures derived from two events: those that `stat` shows unasked, and those that -M names. */
#pragma once

#include "reports/named_event.h"

struct stat_metric {
    const char *name, *group;
    const char *numerator, *denominator; /* names of events */
    double scale;                        /* 100 makes it a percentage */
    const char *caption;                 /* if not NULL, it is shown unasked, with these words */
    const char *meaning;
};

/* The last has no name. */
extern const struct stat_metric STAT_METRICS[];

/* Whether -M with this word asks for the metric, by its own name or its group's. */
bool metric_is_called(const struct stat_metric *metric, const char *word);
const char *metric_nearest(const char *word);

/* The metric that is shown unasked beside an event, or NULL. */
const struct stat_metric *metric_beside(const struct named_event *event);
