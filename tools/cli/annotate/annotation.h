/* Functions shown as their source and machine code, with costs beside each line. */
#pragma once

#include "reports/analysis/hot_spots.h"
#include "reports/analysis/source_files.h"

#include <stdio.h>

struct annotation {
    const struct analysis *analysis;
    struct source_files *sources;
    bool source_only;
    /* Code below this share of the function's cost is left out. If it is negative, code is left out
     * only of long functions. */
    double least_percent;
};

/* Shows a function, given as the copies and recursion levels of it that are set in `members`.
 * `costliest` is one of them. */
void annotation_print(const struct annotation *annotation, const bool *members, uint32_t costliest,
                      FILE *out);
