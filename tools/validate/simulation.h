/* One simulated run, reduced to the figures that can be compared with native runs. */
#pragma once

#include "reports/named_event.h"
#include "tools/collector/guest_options.h"
#include "tools/host/native.h"
#include "tools/host/stepper.h"

struct simulation {
    int status;            /* as wait gives it */
    unsigned thread_count; /* in all processes; one that execs counts once */
    struct quantities totals;
    struct step_counts in_vdso;
    struct place_counts executions, cycles, times, calls;
    uint64_t run_time_ns; /* estimated; 0 if it is not known */
    /* Branches and PLT stubs. A stub is charged to the branch that led to it, so the executions of
     * neither can be compared one by one. */
    struct place_counts uncertain;
};

/* Ends simprof if the command can't be run, or if the user interrupts it. */
void simulation_run(struct simulation *simulation, const struct guest_options *guest,
                    const struct native_command *command, struct string_pool *files);
void simulation_free(struct simulation *simulation);

uint64_t simulation_total(const struct simulation *simulation, enum event event);
/* Returns what single-stepping should count. */
struct step_counts simulation_steps(const struct simulation *simulation);
