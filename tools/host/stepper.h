/* Counts a native run's instructions and branches exactly, by single-stepping it under ptrace.
 *
 * Threads and child processes are followed. The program is shown the machine that the simulator
 * shows it, so that both take the same path. Instructions in the vDSO are left out: its clocks
 * retry when they are slow, and stepped they might never finish. */
#pragma once

#include "tools/host/native.h"
#include "tools/host/places.h"
#include "tools/protocol/settings.h"

struct step_options {
    uint64_t limit; /* the run is killed after this many instructions */
    struct string_pool *files;
    const struct settings *settings;                        /* of the simulated run */
    void (*progress)(void *context, uint64_t instructions); /* optional; called now and then */
    void *context;
};

struct step_counts {
    uint64_t instructions, branches, conditional_branches, indirect_branches;
};

struct step_result {
    struct step_counts counts;
    struct place_counts executions; /* the caller frees it */
    bool reached_limit;
    unsigned thread_count;
    int status; /* as wait gives it */
};

/* Returns 0 or a negative errno. The caller must have no other children. */
int stepper_run(const struct native_command *command, const struct step_options *options,
                struct step_result *result);
