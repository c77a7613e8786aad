/* --html and --folded for a run: samples its stacks as `simprof record -g` does, into memory, and
 * draws them beside the run's exact profile. With neither option, nothing here does anything. */
#pragma once

#include "reports/builder/builder.h"
#include "tools/cli/pictures.h"
#include "tools/cli/record/recording.h"

#define RUN_PICTURE_OPTIONS_HELP                                                              \
    PICTURE_OPTIONS_HELP                                                                      \
    "  --stack-rate=HZ        for those two, stacks to sample in a simulated second, 10000\n" \
    "                         by default\n"                                                   \
    "  --stack-event=cycles|time\n"                                                           \
    "                         what --folded weighs; time adds the kernel and waiting\n"

struct run_pictures {
    struct pictures pictures;
    uint64_t rate; /* 0 for the default */
    bool folds_time;
    bool needs_thread_parts; /* from the builder, since the profile mixes threads */

    struct event_list events;
    struct recording recording;
    int samples; /* a perf.data file in memory */
};

bool run_picture_option(struct options *options, struct run_pictures *run);

/* Both return 0, or print what went wrong and return STATUS_FAILED. */
int run_pictures_start(struct run_pictures *run, const struct guest_options *guest,
                       const struct profile *profile, struct pmu *pmu);
int run_pictures_write(struct run_pictures *run, const struct profile *profile,
                       struct builder *builder);
