/* Where the counts go. Totals for a file are held in memory and saved whole, so that a failed run
 * leaves an earlier file alone. */
#pragma once

#include "tools/cli/stat/stat.h"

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
