/* Finds the program that a command names, and explains why one cannot be run. */
#pragma once

#include "vm/launch.h"

struct command {
    char path[LAUNCH_PATH_SIZE];
    char **arguments; /* an allocated list of the caller's strings */
};

/* Searches PATH as execvp does. Returns 0, or prints why not and returns the exit status. */
int command_resolve(struct command *command, char *const *words);

/* Prints why the runtime gave up, and returns the exit status. */
int command_explain(const struct command *command, const struct launch *launch);
