/* The --html and --folded options, which run and report share. */
#pragma once

#include "reports/views/html_page.h"
#include "tools/base/options.h"

#define PICTURE_OPTIONS_HELP                                                                 \
    "  --html=FILE            write one page with the summary, a flame graph, a table and\n" \
    "                         annotated source\n"                                            \
    "  --folded=FILE          write the sampled stacks for speedscope or FlameGraph\n"

struct picture {
    const char *path; /* NULL if it is not wanted */
    int stream;       /* a pipe or device, or -1 */
};

struct pictures {
    struct picture html, folded;
    const char *folded_event; /* if it was not sampled, the first event that was stands in */
};

bool picture_option(struct options *options, struct pictures *pictures);

static inline bool pictures_are_wanted(const struct pictures *pictures) {
    return pictures->html.path || pictures->folded.path;
}

/* Both return 0, or print what went wrong and return STATUS_FAILED. */
int pictures_check(struct pictures *pictures);
int pictures_write(struct pictures *pictures, const struct html_page *page);
