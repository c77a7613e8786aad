/* Follows a native run under ptrace, with all its threads and child processes, from its exec until
 * its first process ends. Like the simulator's count, the tracing ends there: whatever is still
 * running is killed. The caller must have no other children. */
#pragma once

#include "tools/host/native.h"

#include <signal.h>

enum { TRACER_SYSCALL_STOP = SIGTRAP | 0x80 };

struct tracer {
    void *context;
    /* Must resume the thread. The status is as wait gives it. The first stop is the command's exec,
     * and stops for job control are dealt with here. */
    void (*stopped)(void *context, pid_t thread, int status);
    /* Optional. A thread that execs takes over its process's id, and is not said to have ended. */
    void (*ended)(void *context, pid_t thread);
    /* Optional. Called at this interval, once every stop has been dealt with. */
    void (*tick)(void *context);
    long tick_ns;
    bool wants_end; /* a callback may set it, to have the run killed */
};

/* These return 0 or a negative errno. Between them, the run is traced but still held. */
int tracer_start(struct native_run *run, const struct native_command *command);
int tracer_follow(struct tracer *tracer, struct native_run *run);

/* Returns the id that a thread had before the exec at which it has stopped. */
pid_t tracer_former_id(pid_t thread);
/* Returns the signal that a thread has stopped to receive, or 0 if it has stopped for the tracer.
 */
int tracer_signal(int status);
