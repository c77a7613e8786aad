/* Stops threads with ptrace, in ways that leave no trace if simprof is killed meanwhile: no signal
 * is ever sent, and none that the program gets is held back. */
#include "tools/attach/internal.h"

#include "tools/host/monotonic.h"
#include "tools/host/usage.h"

#include <errno.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <time.h>

/* The other threads stand still meanwhile. */
#define PATIENCE (2000 * MILLISECOND)
/* Without the first, the death of a tracer turns a stop at a system call into a SIGTRAP. */
#define OPTIONS (PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC)

enum stop { STOP_NONE, STOP_ENDED, STOP_SIGNAL, STOP_ASKED, STOP_JOB, STOP_CALL, STOP_EXEC };

struct stop_report {
    enum stop stop;
    pid_t tid;
    int signal;
};

static enum stop kind_of(const siginfo_t *info) {
    if (info->si_code != CLD_TRAPPED && info->si_code != CLD_STOPPED)
        return STOP_ENDED;
    if (info->si_status >> 8 == PTRACE_EVENT_EXEC)
        return STOP_EXEC;
    if (info->si_status >> 8 == PTRACE_EVENT_STOP)
        return (info->si_status & 0xff) == SIGTRAP ? STOP_ASKED : STOP_JOB;
    return info->si_status == (SIGTRAP | 0x80) ? STOP_CALL : STOP_SIGNAL;
}

/* Returns the next event, or pauses briefly if there is none. A stop for a signal is only peeked
 * at, since the signal would be lost if simprof died between taking the report and passing it on.
 */
static struct stop_report next_event(long pause_ns) {
    const int flags = WEXITED | WSTOPPED | WNOHANG | __WALL | __WNOTHREAD;
    siginfo_t info = {0}, taken;
    if (waitid(P_ALL, 0, &info, flags | WNOWAIT))
        return (struct stop_report){.stop = STOP_ENDED}; /* nobody is left */
    if (!info.si_pid) {
        nanosleep(&(struct timespec){.tv_nsec = pause_ns}, NULL);
        return (struct stop_report){.stop = STOP_NONE};
    }
    struct stop_report event = {kind_of(&info), info.si_pid, 0};
    if (event.stop == STOP_SIGNAL)
        event.signal = info.si_status;
    else
        waitid(P_PID, (id_t)info.si_pid, &taken, flags);
    return event;
}

enum { SHORT_PAUSE_NS = 20000 };

static struct traced_thread *find_thread(struct attempt *attempt, pid_t tid) {
    ARRAY_EACH (struct traced_thread, thread, &attempt->threads) {
        if (thread->tid == tid)
            return thread;
    }
    return NULL;
}

/* The kernel starts these in a process, as for io_uring, but they never run its code. */
static bool is_kernel_worker(pid_t tid) {
    enum { IO_WORKER = 0x10, USER_WORKER = 0x4000 };
    return process_statistic(tid, PROCESS_FLAGS) & (IO_WORKER | USER_WORKER);
}

/* Starts to trace the threads that are new, which does not stop them. Sets *is_whole if none is,
 * and if the list, which can skip a thread while another ends, has all of them. */
static bool seize_new_threads(struct attempt *attempt, bool *is_whole) {
    process_ids listed = {0};
    process_list_threads(attempt->pid, &listed);
    *is_whole = (long)listed.count == usage_status(attempt->pid, "Threads");
    ARRAY_EACH (const pid_t, tid, &listed) {
        if (attempt->failure || find_thread(attempt, *tid) || is_kernel_worker(*tid))
            continue;
        if (!ptrace(PTRACE_SEIZE, *tid, NULL, OPTIONS)) {
            ARRAY_PUSH(&attempt->threads, (struct traced_thread){.tid = *tid});
            *is_whole = false;
            continue;
        }
        int error = errno;
        if (usage_is_alive(*tid))
            obstacles_explain_refusal(attempt, *tid, error);
    }
    ARRAY_FREE(&listed);
    return attempt->threads.count ? !attempt->failure : attempt_fail(attempt, "it has ended");
}

static void forget_thread(struct attempt *attempt, struct traced_thread *thread) {
    size_t later = (size_t)(&ARRAY_LAST(&attempt->threads) - thread);
    memmove(thread, thread + 1, later * sizeof *thread);
    attempt->threads.count--;
}

static struct traced_thread *first_running(struct attempt *attempt) {
    ARRAY_EACH (struct traced_thread, thread, &attempt->threads) {
        if (!thread->is_stopped)
            return thread;
    }
    return NULL;
}

/* A thread can stop between a fault and the delivery of its signal. That signal belongs to the
 * program's own instruction, so it must not arrive later, in the runtime's code. */
static bool has_undelivered_fault(pid_t tid) {
    const uint64_t faults = 1UL << SIGSEGV | 1UL << SIGBUS | 1UL << SIGFPE | 1UL << SIGILL |
                            1UL << SIGTRAP | 1UL << SIGSYS;
    siginfo_t info;
    uint64_t blocked;
    for (struct __ptrace_peeksiginfo_args next = {.nr = 1};
         ptrace(PTRACE_PEEKSIGINFO, tid, &next, &info) == 1; next.off++) {
        if (info.si_code > 0 && info.si_signo <= SIGSYS && faults >> info.si_signo & 1 &&
            !ptrace(PTRACE_GETSIGMASK, tid, sizeof blocked, &blocked) &&
            !(blocked >> (info.si_signo - 1) & 1))
            return true;
    }
    return false;
}

static void ask_to_stop(struct traced_thread *thread) {
    struct injection_sighting *seen = &thread->sighting;
    if (INJECTION_NEEDS_SIGHTING) {
        char *text = process_file(thread->tid, "syscall", NULL), *at;
        seen->number = strtol(text, &at, 10);
        seen->is_in_call = at != text && seen->number >= 0;
        for (size_t i = 0; i < sizeof seen->arguments / sizeof *seen->arguments; i++)
            seen->arguments[i] = strtoull(at, &at, 16);
        seen->stack_pointer = strtoull(at, &at, 16);
        seen->pc = strtoull(at, &at, 16);
        free(text);
    }
    ptrace(PTRACE_INTERRUPT, thread->tid, NULL, NULL);
}

static bool await_stops(struct attempt *attempt, uint64_t deadline) {
    for (struct traced_thread *running; (running = first_running(attempt));) {
        struct stop_report event = next_event(SHORT_PAUSE_NS);
        struct traced_thread *thread = find_thread(attempt, event.tid);
        if (event.stop == STOP_JOB)
            return attempt_fail(attempt, "it is stopped; continue it with fg or kill -CONT %d",
                                attempt->pid);
        attempt->may_succeed_later = event.stop == STOP_EXEC;
        if (event.stop == STOP_EXEC)
            return attempt_fail(attempt, "it has just started another program; try again");
        if (event.stop == STOP_SIGNAL) { /* any stop uses up the request for one */
            ptrace(PTRACE_INTERRUPT, event.tid, NULL, NULL);
            ptrace(PTRACE_CONT, event.tid, NULL, (long)event.signal);
        } else if (thread && event.stop == STOP_ENDED) {
            forget_thread(attempt, thread);
        } else if (thread && has_undelivered_fault(event.tid)) {
            ptrace(PTRACE_CONT, event.tid, NULL, NULL); /* it stops again for the signal */
        } else if (thread) {
            thread->is_stopped = true;
        } else if (!usage_is_alive(running->tid)) { /* a first thread's end is not reported */
            forget_thread(attempt, running);
        } else if (monotonic_ns() > deadline) {
            return attempt_fail(attempt,
                                "its thread %d is in a wait that cannot be interrupted, "
                                "as for a disk or after vfork; try again",
                                running->tid);
        }
    }
    return true;
}

static bool read_threads(struct attempt *attempt) {
    ARRAY_EACH (struct traced_thread, thread, &attempt->threads) {
        int error = injection_read(thread->tid, &thread->sighting, &thread->native);
        uint64_t *mask = &thread->native.frame.mask;
        if (error == -ENOEXEC)
            return attempt_fail(attempt, OBSTACLE_32_BIT);
        attempt->may_succeed_later = error == -EBUSY;
        if (error == -EBUSY)
            return attempt_fail(attempt, "it uses vector registers that simprof cannot translate; "
                                         "start it under simprof");
        if (error || ptrace(PTRACE_GETSIGMASK, thread->tid, sizeof *mask, mask))
            return attempt_fail(attempt, "it has ended");
        if (!obstacles_check_thread(attempt, thread))
            return false;
    }
    return true;
}

bool tracing_stop_all(struct attempt *attempt) {
    uint64_t deadline = monotonic_ns() + PATIENCE;
    prctl(PR_SET_TIMERSLACK, 1);
    for (bool is_whole = false; !is_whole;) {
        if (!seize_new_threads(attempt, &is_whole))
            return false;
        ARRAY_EACH (struct traced_thread, thread, &attempt->threads) {
            if (!thread->is_stopped)
                ask_to_stop(thread);
        }
        if (!await_stops(attempt, deadline))
            return false;
        if (!is_whole && monotonic_ns() > deadline)
            return attempt_fail(attempt, "its threads start and end too fast; try again");
    }
    return read_threads(attempt);
}

bool tracing_expect_exec(struct attempt *attempt, pid_t tid) {
    return !ptrace(PTRACE_SEIZE, tid, NULL, OPTIONS) ||
           obstacles_explain_refusal(attempt, tid, errno);
}

bool tracing_await_exec(struct attempt *attempt, const _Atomic bool *is_called_off) {
    prctl(PR_SET_TIMERSLACK, 1);
    while (!*is_called_off) {
        struct stop_report event = next_event(5 * SHORT_PAUSE_NS);
        if (event.stop == STOP_ENDED || event.stop == STOP_JOB)
            return false;
        if (event.stop == STOP_EXEC) {
            ARRAY_PUSH(&attempt->threads, (struct traced_thread){event.tid, .is_stopped = true});
            return read_threads(attempt);
        }
        if (event.stop != STOP_NONE)
            ptrace(PTRACE_CONT, event.tid, NULL, (long)event.signal);
    }
    return false;
}

bool tracing_run_call(struct attempt *attempt, pid_t tid, int64_t *result) {
    uint64_t deadline = monotonic_ns() + PATIENCE;
    bool has_entered = false;
    ptrace(PTRACE_SYSCALL, tid, NULL, NULL);
    while (monotonic_ns() < deadline) {
        struct stop_report event = next_event(SHORT_PAUSE_NS);
        struct __ptrace_syscall_info call = {0};
        if (event.stop == STOP_ENDED)
            return attempt_fail(attempt, "it has ended");
        if (event.tid != tid)
            continue;
        if (event.stop == STOP_CALL && ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof call, &call) < 0)
            return attempt_fail(attempt, "ptrace: %s; attaching needs Linux 5.6", strerror(errno));
        if (has_entered && call.op == PTRACE_SYSCALL_INFO_EXIT) {
            *result = call.exit.rval;
            return true;
        }
        has_entered |= call.op == PTRACE_SYSCALL_INFO_ENTRY;
        /* After a SIGSTOP, the thread stops again once it is let go. */
        ptrace(PTRACE_SYSCALL, tid, NULL, (long)event.signal);
    }
    return attempt_fail(attempt, "its thread %d gets no time to run; try again", tid);
}
