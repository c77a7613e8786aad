/* A comparison of two profiles for the terminal, for a pull request, or as JSON. */
#pragma once

#include "reports/analysis/gate.h"

#include <stdio.h>

struct diff_view {
    const struct comparison *comparison;
    size_t shown; /* how many of the first changes */
    const char *paths[SIDES];
    const struct analysis *overview[SIDES]; /* only the metrics and their totals are used */
    const struct remarks *warnings;
    const struct gate *gate;
};

/* Leaves the warnings to the caller, since they belong on stderr. */
void diff_print(const struct diff_view *view, FILE *out);
void diff_write_markdown(const struct diff_view *view, FILE *out);
void diff_write_json(const struct diff_view *view, FILE *out);

/* Returns an allocated sentence that says how much the event changed, and whether that is within
 * the limit. */
char *verdict_text(const struct verdict *verdict);
