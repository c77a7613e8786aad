/* One native run of a command, held before its exec so that counters or a tracer can attach.
 *
 * Address-space randomisation is off wherever the host allows that, so that runs repeat. */
#pragma once

#include "tools/host/streams.h"

#include <sys/resource.h>

struct native_command {
    const char *path;
    char *const *arguments;
    struct streams *streams;
};

struct native_run {
    const struct native_command *command;
    pid_t pid;
    int gate; /* a socket: one byte lets the child go, and it says how its exec fares */
    long faults_before_exec; /* which the usage includes */
    int status;              /* as wait gives it */
    struct rusage usage;     /* of the process and the children that it waited for */
};

/* Those that return an int give 0 or a negative errno. */
int native_start(struct native_run *run, const struct native_command *command);
void native_release(const struct native_run *run);
/* Waits for the run to end, unless a tracer has done so and set pid to 0. Fails if the exec
 * failed. */
int native_finish(struct native_run *run);
/* Ends a run that was never released. */
void native_cancel(struct native_run *run);

/* Starts a run, releases it and waits for it, for when nothing needs to attach. */
int native_run_plainly(struct native_run *run, const struct native_command *command);

double native_cpu_seconds(const struct native_run *run);

bool native_addresses_are_fixed(void);
