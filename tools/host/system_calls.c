/* See system_calls.h. A thread stops as it enters each call, and again as it leaves. */
#include "tools/host/system_calls.h"

#include "reports/base/map.h"
#include "tools/host/tracer.h"

#include <sys/ptrace.h>
#include <sys/wait.h>

struct counting {
    struct tracer tracer;
    struct system_call_count *result;
    uint64_t limit;
    struct map is_in_call; /* by thread */
};

static void on_stop(void *context, pid_t thread, int status) {
    struct counting *counting = context;
    bool is_in_call = map_intern(&counting->is_in_call, (uint64_t)thread, 0, false);
    if (WSTOPSIG(status) == TRACER_SYSCALL_STOP) {
        is_in_call = !is_in_call;
        counting->result->calls += is_in_call;
    }
    is_in_call |= status >> 16 == PTRACE_EVENT_EXEC;
    map_set(&counting->is_in_call, (uint64_t)thread, 0, is_in_call);
    counting->tracer.wants_end = counting->result->calls > counting->limit;
    ptrace(PTRACE_SYSCALL, thread, NULL, (long)tracer_signal(status));
}

/* A later thread may get the same id. */
static void on_end(void *context, pid_t thread) {
    struct counting *counting = context;
    map_set(&counting->is_in_call, (uint64_t)thread, 0, false);
}

int system_calls_count(const struct native_command *command, uint64_t limit,
                       struct system_call_count *result) {
    struct counting counting = {{&counting, on_stop, .ended = on_end}, result, .limit = limit};
    struct native_run run = {0};
    *result = (struct system_call_count){0};
    int error = tracer_start(&run, command);
    if (!error)
        error = tracer_follow(&counting.tracer, &run);
    result->thread_count = (unsigned)counting.is_in_call.count;
    result->reached_limit = counting.tracer.wants_end;
    result->status = run.status;
    map_free(&counting.is_in_call);
    return error;
}
