/* What report, annotate and diff share: finding and reading profiles, and choosing events.
 * Every mistake here ends simprof with one line and status 125. */
#pragma once

#include "reports/analysis/hot_spots.h"
#include "reports/analysis/stacks.h"
#include "reports/inlined.h"
#include "tools/base/options.h"

#define FILTER_OPTIONS_HELP                                                                   \
    "  --function=PATTERN     keep only functions whose name contains the pattern, or fits\n" \
    "                         it as a glob\n"                                                 \
    "  --object=PATTERN       the same for the program or library\n"                          \
    "  --file=PATTERN         the same for the source file\n"

#define INLINE_OPTION_HELP                                                                        \
    "  --inline=yes|no        show inlined functions as functions; with no, their code is part\n" \
    "                         of the function that it was inlined into. The default is yes\n"

bool filter_option(struct options *options, struct hot_spot_filter *filter);

struct profile_input {
    struct words paths; /* "-" is stdin */
    struct profile profile;
    struct stacks stacks; /* from the files that have samples */
    int64_t modified;     /* the oldest file's time, in seconds */
};

/* Takes --inline, which INLINE_OPTION_HELP describes. */
bool inline_option(struct options *options, struct profile_input *input);

/* Reads the files and adds them up. With no paths, reads the newest profile in this folder. */
void profile_input_read(struct profile_input *input);

/* Adds the events that the words name, with commas between several. The path is for a message. */
void choose_events(struct metrics *metrics, const struct profile *profile, const char *path,
                   const struct words *events);
