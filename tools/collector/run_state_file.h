/* Makes the memory that the processes of a repeatable run share; see vm/repeatable/run_state.h. */
#pragma once

#include <stdbool.h>

struct run_state_file {
    int fd;
    int claim; /* a socket whose name keeps other runs from giving out the same aliases */
};

/* Returns 0, or prints why not and returns STATUS_FAILED. */
int run_state_file_open(struct run_state_file *file, bool real_pids);
void run_state_file_close(struct run_state_file *file);
