/* What the parts of `simprof stat` share: a source fills in a reading, and the table prints it. */
#pragma once

#include "reports/named_event.h"
#include "tools/cli/attachment.h"
#include "tools/cli/event_list.h"
#include "tools/cli/stat/compare.h"
#include "tools/collector/collector.h"
#include "tools/host/usage.h"

#include <stdio.h>

/* A figure derived from two events. `stat` shows some by default, and -M asks for the others. */
struct stat_metric {
    const char *name, *group;
    const char *numerator, *denominator; /* names of events */
    double scale;                        /* 100 makes it a percentage */
    const char *caption;                 /* if not NULL, it is shown unasked, with these words */
    const char *meaning;
};

/* All metrics. An entry without a name ends the table. */
extern const struct stat_metric STAT_METRICS[];

/* Whether -M with this word asks for the metric, by its own name or its group's. */
bool metric_is_called(const struct stat_metric *metric, const char *word);
const char *metric_nearest(const char *word);

/* The metric that is shown unasked beside an event, or NULL. */
const struct stat_metric *metric_beside(const struct named_event *event);

enum { STAT_MAX_EVENTS = 128 };

enum stat_format { STAT_TABLE, STAT_CSV, STAT_JSON };

enum stat_origin {
    STAT_UNSUPPORTED,
    STAT_SIMULATED,
    STAT_REAL,
    STAT_NOT_COUNTED, /* a real counter that never got its turn */
};

struct stat_count {
    uint64_t value;
    enum stat_origin origin;
    uint64_t enabled_ns, running_ns; /* of a real counter that took turns; otherwise 0 */
};

/* The counts of one thread or of everything, since the start, in the order of the events. */
struct stat_row {
    pid_t tid;
    char name[THREAD_NAME_SIZE];
    struct stat_count counts[STAT_MAX_EVENTS];
};

struct stat_reading {
    ARRAY(struct stat_row) rows; /* a later reading has the same rows first */
    uint64_t elapsed_ns;
    bool has_times;
    uint64_t user_ns, system_ns;
};

struct stat_job {
    struct guest_options guest;
    struct event_list events;
    size_t shown_count; /* later events only serve derived figures */
    const struct stat_metric *metrics[STAT_MAX_EVENTS]; /* what -M puts beside each */
    char **command;
    struct attachment attachment;
    struct comparison *comparison; /* NULL without --compare */
    uint64_t cycles_per_second;    /* 0 if unknown */

    enum stat_format format;
    const char *separator;
    bool per_thread, summary, group_digits;
    uint64_t interval_ms, interval_limit, timeout_ms;
    FILE *out;

    uint64_t intervals_printed;
    struct stat_reading printed; /* what the intervals so far add up to */
};

/* table.c */

/* Prints what the reading adds to the intervals before it. */
void stat_print_interval(struct stat_job *job, const struct stat_reading *reading);
/* Prints the mean of some runs, and how sure it is. */
void stat_print_totals(const struct stat_job *job, const struct stat_reading *runs,
                       size_t run_count);

/* The sources print intervals on the way, and return 0 or the status to exit with. */

/* launched.c */
int stat_launch(struct stat_job *job, struct stat_reading *reading,
                struct collector_outcome *outcome);
/* attached.c */
int stat_attach(struct stat_job *job, struct stat_reading *reading);

/* Where the counts go. Totals for a file are held in memory and saved whole, so that a failed run
 * leaves an earlier file alone. */
struct stat_output {
    const char *path; /* these three are the options */
    bool append;
    int log_fd;

    bool is_held;
    char *text;
    size_t size;
};

/* Sets the job's stream, or ends simprof. */
void stat_output_open(struct stat_job *job, struct stat_output *output);
/* Returns 0 or the status to exit with. */
int stat_output_close(struct stat_job *job, struct stat_output *output);
