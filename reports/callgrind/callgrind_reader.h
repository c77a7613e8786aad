/* Reads the callgrind format, and cachegrind's, which is a subset of it. */
#pragma once

#include "reports/profile.h"

/* A "summary:" line may exceed the sum of the cost lines. This function gets the difference, so
 * that the totals are those that other tools show, and self costs still add up to them. */
#define CALLGRIND_UNATTRIBUTED "(not attributed)"

/* With this note, the counts of calls are placeholders and are read as 0. */
#define CALLGRIND_NOTE_CALLS "Calls"
#define CALLGRIND_NOT_COUNTED "not counted"

struct callgrind_problem {
    uint64_t line; /* 0 if it concerns the whole file */
    char text[200];
};

/* Fills an empty profile and closes the descriptor. On failure the problem says why, and the
 * profile is only good for freeing. On success a problem with any text is a warning. */
bool callgrind_read(struct profile *profile, int fd, struct callgrind_problem *problem);
