/* `stat --compare`: the same events, counted in native runs of the same command. */
#pragma once

#include "tools/cli/event_list.h"
#include "tools/collector/collector.h"
#include "tools/host/streams.h"

#include <stdio.h>

struct native_count {
    const char *source; /* "pmu", "pmu-scaled", "user-time" or "kernel"; NULL if there is none */
    uint64_t value;
    const char *difference; /* in meaning from the simulated event, or NULL */
};

struct comparison {
    struct streams streams;
    int fds[3];
    struct native_count *counts; /* in the order of the events */
    const char *why_missing;     /* NULL if no real counter failed to open */
};

/* Each ends simprof with a message if it fails. */
struct comparison *comparison_create(void);
/* Around each simulated run, so that it and the native runs read the same input. */
void comparison_begin_run(struct comparison *comparison, struct collector *collector);
void comparison_end_run(struct comparison *comparison);

/* Runs the command natively, with its output dropped. */
void comparison_measure(struct comparison *comparison, const struct event_list *events,
                        size_t event_count, char *const *command, size_t runs);
void comparison_print_notes(const struct comparison *comparison, const struct event_list *events,
                            size_t event_count, FILE *out);
