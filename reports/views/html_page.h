/* One self-contained web page about a profile. It loads nothing, so it works offline. */
#pragma once

#include "reports/analysis/hot_spots.h"
#include "reports/analysis/source_files.h"
#include "reports/analysis/stacks.h"

struct html_page {
    const struct analysis *analysis;
    const struct stacks *stacks; /* if there are none, the page has no flame graph */
    struct source_files *sources;
    bool draws_time; /* the stacks are the profile's own run, so time_stacks.h can add to them */
    /* The same profile with a part for each thread, or NULL to go by the parts that it has. */
    const struct profile *threads;
    bool lacks_threads; /* that one has only the costliest */
};

void html_page_write(const struct html_page *page, FILE *out);

/* Appends the metrics of a page: every event, and the parts of time. It opens at the first. */
void html_page_choose_metrics(struct metrics *metrics, const struct profile *profile);
