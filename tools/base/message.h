/* One-line messages on stderr, and the exit statuses that go with them.
 *
 * A line starts with "simprof: " and goes out in one write. Control characters in it are escaped,
 * so it may quote file names and other text from a profiled program. */
#pragma once

/* The exit statuses of simprof's own failures are those of env(1). */
enum {
    STATUS_FAILED = 125,     /* simprof itself failed, or was used wrongly */
    STATUS_CANNOT_RUN = 126, /* the command exists but cannot be run */
    STATUS_NOT_FOUND = 127,
};

__attribute__((format(printf, 1, 2))) void message(const char *format, ...);

/* Prints the message and returns STATUS_FAILED. */
__attribute__((format(printf, 1, 2))) int message_error(const char *format, ...);

/* Prints the message and exits with STATUS_FAILED. */
__attribute__((format(printf, 1, 2))) _Noreturn void message_fatal(const char *format, ...);

/* Returns 0 once all output has reached its file, or says why not and returns STATUS_FAILED. */
int finish_standard_output(void);
