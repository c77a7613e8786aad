/* Counts a native run's system calls exactly, by stopping at each under ptrace. */
#pragma once

#include "tools/host/native.h"

#include <stdint.h>

struct system_call_count {
    uint64_t calls;
    unsigned thread_count; /* in all processes */
    bool reached_limit;    /* so the run was killed */
    int status;            /* as wait gives it */
};

/* Returns 0 or a negative errno. The exec that starts the command is not counted. */
int system_calls_count(const struct native_command *command, uint64_t limit,
                       struct system_call_count *result);
