/* The loop that waits for traced threads; see tracer.h. */
#include "tools/host/tracer.h"

#include "reports/base/array.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

struct following {
    struct tracer *tracer;
    struct native_run *run;
    ARRAY(pid_t) threads;
    bool has_started; /* false until the command's exec */
    bool is_over;
};

/* The timer's signal cuts a wait short. */
static volatile sig_atomic_t is_tick_due;

static void note_tick(int number) {
    (void)number;
    is_tick_due = 1;
}

/* The signal is sent to this thread alone, since simprof has others. */
static int start_ticks(long interval_ns, timer_t *timer) {
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGRTMAX};
    event._sigev_un._tid = gettid();
    struct timespec interval = {0, interval_ns};
    if (sigaction(SIGRTMAX, &(struct sigaction){.sa_handler = note_tick}, NULL) != 0 ||
        timer_create(CLOCK_MONOTONIC, &event, timer) != 0)
        return -errno;
    timer_settime(*timer, 0, &(struct itimerspec){interval, interval}, NULL);
    return 0;
}

pid_t tracer_former_id(pid_t thread) {
    unsigned long former = (unsigned long)thread;
    ptrace(PTRACE_GETEVENTMSG, thread, NULL, &former);
    return (pid_t)former;
}

int tracer_signal(int status) {
    return status >> 16 || WSTOPSIG(status) == TRACER_SYSCALL_STOP ? 0 : WSTOPSIG(status);
}

static void forget(struct following *following, pid_t thread) {
    for (size_t i = following->threads.count; i--;)
        if (following->threads.items[i] == thread)
            following->threads.items[i] = following->threads.items[--following->threads.count];
}

static void on_stop(struct following *following, pid_t thread, int status) {
    int event = status >> 16;
    if (event == PTRACE_EVENT_EXEC)
        forget(following, tracer_former_id(thread));
    forget(following, thread);
    ARRAY_PUSH(&following->threads, thread);
    following->has_started |= event == PTRACE_EVENT_EXEC;
    if (following->is_over)
        kill(thread, SIGKILL);
    else if (event == PTRACE_EVENT_STOP && WSTOPSIG(status) != SIGTRAP) /* job control */
        ptrace(PTRACE_LISTEN, thread, NULL, NULL);
    else if (!following->has_started)
        ptrace(PTRACE_CONT, thread, NULL, (long)tracer_signal(status));
    else
        following->tracer->stopped(following->tracer->context, thread, status);
}

static void on_end(struct following *following, pid_t thread, int status) {
    forget(following, thread);
    if (following->tracer->ended)
        following->tracer->ended(following->tracer->context, thread);
    if (thread == following->run->pid) {
        following->run->status = status;
        following->run->pid = 0;
    }
}

static int follow(struct following *following) {
    struct tracer *tracer = following->tracer;
    struct native_run *run = following->run;
    while (following->threads.count || run->pid) {
        int status;
        struct rusage usage;
        pid_t thread = wait4(-1, &status, __WALL | (is_tick_due ? WNOHANG : 0), &usage);
        if (thread < 0 && errno != EINTR)
            return run->pid ? -errno : 0;
        if (thread == 0 && following->has_started && !following->is_over)
            tracer->tick(tracer->context);
        if (thread == 0)
            is_tick_due = 0;
        if (thread <= 0)
            continue;
        run->usage = thread == run->pid ? usage : run->usage;
        (WIFSTOPPED(status) ? on_stop : on_end)(following, thread, status);
        if (!following->is_over && (!run->pid || tracer->wants_end)) {
            following->is_over = true;
            ARRAY_EACH (const pid_t, survivor, &following->threads)
                kill(*survivor, SIGKILL);
        }
    }
    return 0;
}

int tracer_start(struct native_run *run, const struct native_command *command) {
    const long traced = PTRACE_O_EXITKILL | PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC |
                        PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK;
    int error = native_start(run, command);
    if (!error && ptrace(PTRACE_SEIZE, run->pid, NULL, traced) != 0) {
        error = -errno;
        native_cancel(run);
    }
    return error;
}

int tracer_follow(struct tracer *tracer, struct native_run *run) {
    struct following following = {tracer, .run = run};
    timer_t timer = NULL;
    int error = tracer->tick ? start_ticks(tracer->tick_ns, &timer) : 0;
    if (error) {
        native_cancel(run);
        return error;
    }
    native_release(run);
    error = follow(&following);
    if (tracer->tick)
        timer_delete(timer);
    is_tick_due = 0;
    ARRAY_FREE(&following.threads);
    int finish_error = native_finish(run);
    return error ? error : finish_error;
}
