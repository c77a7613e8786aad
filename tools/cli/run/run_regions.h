/* The part of simprof run that measures regions: its options, its dumps, and the table of the
 * regions that the program named. */
#pragma once

#include "tools/cli/profile_output.h"
#include "tools/regions/server.h"

#define RUN_REGION_OPTIONS_HELP                                                                  \
    "  --toggle-collect=GLOB  collect only inside the functions or named regions that match\n"   \
    "  --collect-atstart=yes|no\n"                                                               \
    "                         whether threads start out collecting; caches stay warm if not\n"   \
    "  --instr-atstart=yes|no\n"                                                                 \
    "                         no: run unmeasured until the program or simprof control says so\n" \
    "  --dump-before=GLOB     write the costs so far to FILE.1, FILE.2... on entering a match\n" \
    "  --dump-after=GLOB      the same on leaving it\n"                                          \
    "  --zero-before=GLOB     discard the costs so far on entering it\n"

struct region_sum {
    uint32_t name; /* a string of the profile */
    uint64_t entries, costs[PROFILE_EVENT_COUNT];
};

struct run_regions {
    struct region_server server;
    struct profile *profile;
    struct profile_output *output;
    ARRAY(struct region_sum) sums;
    pid_t first_pid;
    unsigned dump_count;
    char *first_dump, *last_dump;
    bool has_failed;
};

/* Takes the current option if it is one of these. */
bool run_region_option(struct options *options, struct run_regions *regions,
                       struct settings *settings);

void run_regions_start(struct run_regions *regions, struct collector *collector,
                       struct builder *builder, struct profile *profile,
                       struct profile_output *output);

/* Adds the regions to the profile's notes, and gives a notice for each pattern that matched
 * nothing. Call it before the profile is written. */
void run_regions_note(struct run_regions *regions);
/* Prints the table of regions, which follows the summary. */
void run_regions_print(const struct run_regions *regions, FILE *out);
