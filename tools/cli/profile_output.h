/* Where a run's profile goes: checked before the run, and written after it, a file for each part.
 */
#pragma once

#include "reports/profile.h"

#include <sys/types.h>

struct profile_output {
    const char *pattern; /* with %p and %q{VAR} */
    bool by_process, by_thread;

    int stream;       /* from profile_output_check: a pipe or device that takes all parts, or -1 */
    char *first_path; /* from profile_output_write: allocated; NULL if nothing was saved */
    size_t file_count;
};

/* Both return 0, or print what went wrong and return STATUS_FAILED. */
int profile_output_check(struct profile_output *output);

/* Writes the profile. A part that cannot be saved under its name is saved elsewhere. The pid is
 * that of the run's first process. */
int profile_output_write(struct profile_output *output, const struct profile *profile, pid_t pid);

/* Writes one part of a dump while the run goes on. Returns its path, allocated, or NULL. */
char *profile_output_dump(const struct profile_output *output, const struct profile *profile,
                          const struct profile_part *part, pid_t pid, uint32_t thread);
