/* Samples elapsed time; see time_sampler.h.
 *
 * At each tick, /proc says where each blocked thread is, which does not disturb it. Any other
 * thread is interrupted, and stops when it is next in user mode. Such a thread may only have been
 * waiting for a core, so these samples are scaled to the run's real CPU time in the end. */
#include "tools/host/time_sampler.h"

#include "isa/host/step.h"
#include "reports/base/array.h"
#include "tools/host/monotonic.h"
#include "tools/host/tracer.h"
#include "tools/host/usage.h"

#include <sched.h>
#include <sys/ptrace.h>

enum { TICK_NS = 997001 }; /* no round number, so that no timer of the program keeps step with it */

struct thread {
    pid_t tid;
    uint64_t unplaced_ns; /* it has been interrupted, and has run for this long without stopping */
    code_mappings mappings;
};

struct time_sampler {
    struct time_samples *samples;
    struct place_counts running;
    ARRAY(struct thread) threads;
    uint64_t last_tick_ns;
};

static struct thread *find_thread(struct time_sampler *sampler, pid_t tid) {
    ARRAY_EACH (struct thread, thread, &sampler->threads) {
        if (thread->tid == tid)
            return thread;
    }
    ARRAY_PUSH(&sampler->threads, (struct thread){.tid = tid});
    return &ARRAY_LAST(&sampler->threads);
}

static void forget_thread(void *context, pid_t tid) {
    struct time_sampler *sampler = context;
    struct thread *thread = find_thread(sampler, tid);
    ARRAY_FREE(&thread->mappings);
    *thread = sampler->threads.items[--sampler->threads.count];
}

static struct place place_in(const struct time_sampler *sampler, struct thread *thread,
                             uint64_t address) {
    return code_mappings_locate(&thread->mappings, sampler->samples->files, thread->tid, address);
}

static void on_tick(void *context) {
    struct time_sampler *sampler = context;
    uint64_t now = monotonic_ns(), interval = now - sampler->last_tick_ns;
    sampler->last_tick_ns = now;
    sampler->samples->ticks++;
    ARRAY_EACH (struct thread, thread, &sampler->threads) {
        uint64_t address;
        if (!usage_is_blocked(thread->tid, &address)) {
            if (!thread->unplaced_ns)
                ptrace(PTRACE_INTERRUPT, thread->tid, NULL, NULL);
            thread->unplaced_ns += interval;
        } else if (address && !usage_is_stopped(thread->tid)) {
            place_counts_add(&sampler->samples->nanoseconds, place_in(sampler, thread, address),
                             interval);
        }
    }
}

static void on_stop(void *context, pid_t tid, int status) {
    struct time_sampler *sampler = context;
    if (status >> 16 == PTRACE_EVENT_EXEC) {
        forget_thread(sampler, tracer_former_id(tid));
        forget_thread(sampler, tid);
    }
    if (!sampler->last_tick_ns)
        sampler->last_tick_ns = monotonic_ns();
    struct thread *thread = find_thread(sampler, tid);
    struct step_position position;
    if (thread->unplaced_ns && step_locate(tid, &position))
        place_counts_add(&sampler->running, place_in(sampler, thread, position.address),
                         thread->unplaced_ns);
    thread->unplaced_ns = 0;
    if (status >> 16 == PTRACE_EVENT_STOP)
        step_retry_interrupted_syscall(tid);
    ptrace(PTRACE_CONT, tid, NULL, (long)tracer_signal(status));
}

/* Waiting for a core only ever adds samples, so they are never scaled up. */
static void add_running(struct time_sampler *sampler, const struct native_run *run) {
    double scale = 1e9 * native_cpu_seconds(run) / (double)(sampler->running.total + 1);
    scale = scale < 1 ? scale : 1;
    sampler->samples->lost_ns += (uint64_t)((double)sampler->running.total * (1 - scale));
    ARRAY_EACH (const struct place_count, counted, &sampler->running.all) {
        place_counts_add(&sampler->samples->nanoseconds, counted->place,
                         (uint64_t)((double)counted->count * scale));
    }
}

/* Returns false if the affinity stays as it was. Otherwise `before` is what to restore. */
static bool keep_to_one_core(cpu_set_t *before) {
    cpu_set_t one;
    int core = sched_getcpu();
    if (core < 0 || sched_getaffinity(0, sizeof *before, before) != 0)
        return false;
    CPU_ZERO(&one);
    CPU_SET(core, &one);
    return sched_setaffinity(0, sizeof one, &one) == 0;
}

int time_sampler_run(const struct native_command *command, struct time_samples *samples,
                     int *status) {
    struct time_sampler sampler = {.samples = samples};
    struct tracer tracer = {&sampler, on_stop, forget_thread, on_tick, .tick_ns = TICK_NS};
    struct native_run run = {0};
    cpu_set_t cores;
    bool is_pinned = samples->shares_core && keep_to_one_core(&cores);
    int error = tracer_start(&run, command);
    if (!error)
        error = tracer_follow(&tracer, &run);
    if (is_pinned)
        sched_setaffinity(0, sizeof cores, &cores);
    add_running(&sampler, &run);
    *status = run.status;
    while (sampler.threads.count)
        forget_thread(&sampler, sampler.threads.items[0].tid);
    ARRAY_FREE(&sampler.threads);
    place_counts_free(&sampler.running);
    return error;
}
