/* One annotated function: annotation.c gathers its costs and code, and page.c lays them out. */
#pragma once

#include "reports/views/table.h"
#include "tools/cli/annotate/annotation.h"
#include "tools/cli/annotate/blocks.h"

struct block {
    const struct listed_instruction *first, *end;
    uint64_t self, inclusive; /* in the first metric */
};

struct page {
    const struct annotation *annotation;
    const struct analysis *analysis;
    const struct profile *profile;
    FILE *out;
    bool is_narrow;
    const bool *members;   /* the function's copies */
    const bool *functions; /* whose rows are listed: those, and perhaps what is inlined in them */
    /* Lines go by inclusive cost where most of their work looks like calls: that of inlined
     * functions, or the interpreter's for a line of Python. */
    bool shows_inclusive;
    uint64_t self[METRICS_MAX], inclusive; /* of the whole function */
    double least_percent;
    struct table table;

    struct hot_spots lines, instructions;
    ARRAY(const struct profile_call *) calls; /* by site */
    struct map line_rows;                     /* from a file and line, until it has been shown */
    struct code_file code;
    struct listing listing;
    ARRAY(struct block) blocks;
};

/* Prints the table of machine code if the page has a listing, and otherwise the table of source
 * lines. */
void page_print_table(struct page *page);
