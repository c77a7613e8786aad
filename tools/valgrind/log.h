/* The lines that Valgrind prints, each after ==PID==. Scripts parse them, so the labels and the
 * format are Valgrind's. */
#pragma once

#include "tools/valgrind/flags.h"

#include <stdio.h>
#include <sys/types.h>

struct log {
    FILE *out;
    pid_t pid;
};

__attribute__((format(printf, 2, 3))) void log_line(struct log log, const char *format, ...);

void log_banner(struct log log, const struct valgrind_flags *flags, const char *command,
                pid_t parent);

/* The totals are in the order of the profile's events. */
void log_totals(struct log log, const struct valgrind_flags *flags, const struct profile *profile,
                const uint64_t *totals);
