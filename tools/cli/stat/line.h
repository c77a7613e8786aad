/* One line of counts, in the format that was asked for. */
#pragma once

#include "reports/base/text.h"
#include "tools/cli/stat/stat.h"

#define SECOND 1e9

/* One row's counts, averaged over the runs. */
struct figures {
    const struct stat_row *row;
    uint64_t means[STAT_MAX_EVENTS];
    double noises[STAT_MAX_EVENTS]; /* the mean's standard error, in percent */
    double elapsed_ns;
    bool has_noise;
    uint64_t timestamp_ns; /* of an interval; otherwise 0 */
};

struct derived {
    double value;
    const char *caption; /* NULL if there is no figure */
    int decimals;
    bool is_percentage;
};

/* Everything that one line of output says. */
struct line {
    const struct figures *figures;
    char thread[THREAD_NAME_SIZE + 16];
    struct text_number value;
    const char *unit, *label;
    double noise;
    uint64_t running_ns;
    double running_percent;
    bool is_real;
    struct derived derived;
    struct text_number native_value, difference; /* with --compare */
    const char *native_source;
};

void stat_print_line(const struct stat_job *job, const struct line *line);
