/* Runs a command under groups of real counters, or times it; see measure.h. */
#include "tools/host/measure.h"

#include "isa/host/clock.h"
#include "tools/host/monotonic.h"
#include "tools/host/usage.h"

#include <errno.h>
#include <math.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    /* Of the four counters that every x86 and Arm core has, the NMI watchdog may hold one. */
    PMU_GROUP_SIZE = 3,
    BREAKPOINT_GROUP_SIZE = 4,
    COUNTING = COUNTER_INHERIT | COUNTER_FROM_EXEC,
};

static const double SECONDS_PER_TICK = 0.004; /* at the usual 250 Hz */

void measurement_add(struct measurement *measurement, struct counter_value value, uint64_t faults) {
    if (value.quality == COUNTER_NOT_COUNTED)
        return;
    measurement->is_scaled |= value.quality == COUNTER_SCALED;
    if (measurement->less_faults)
        value.count -= faults < value.count ? faults : value.count;
    readings_add(&measurement->counts, (double)value.count);
}

/* Opens the events as one group, so that they count exactly the same stretches of the run. Returns
 * whether any opened. */
static bool open_group(struct measurement *group, struct counter *counters, size_t count,
                       pid_t pid) {
    const struct counter *leader = NULL;
    for (size_t i = 0; i < count; i++) {
        group[i].error = counter_open(&counters[i], group[i].event, pid, COUNTING, leader);
        if (group[i].error && leader)
            group[i].error = counter_open(&counters[i], group[i].event, pid, COUNTING, NULL);
        if (!group[i].error && !leader)
            leader = &counters[i];
    }
    return leader != NULL;
}

static int run_group(const struct native_command *command, struct measurement *group, size_t count,
                     struct observations *observations) {
    struct native_run run;
    struct counter counters[BREAKPOINT_GROUP_SIZE];
    struct counter fault_counter;
    int error = native_start(&run, command);
    if (error)
        return error;
    if (!open_group(group, counters, count, run.pid)) {
        native_cancel(&run);
        return 0;
    }
    counter_open(&fault_counter,
                 (struct counter_event){PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS}, run.pid,
                 COUNTING, NULL);
    if (!observations || sampler_watch(&run, SAMPLER_NO_SAMPLES, 1, observations) != 0)
        native_release(&run);
    error = native_finish(&run);

    struct counter_value faults = {0};
    counter_read(&fault_counter, &faults);
    counter_close(&fault_counter);
    for (size_t i = 0; i < count; i++) {
        struct counter_value value;
        if (!group[i].error && !(group[i].error = counter_read(&counters[i], &value)))
            measurement_add(&group[i], value, faults.count);
        counter_close(&counters[i]);
    }
    return error;
}

static int repeat_group(const struct native_command *command, struct measurement *group,
                        size_t count, size_t runs, struct observations *observations) {
    int error = 0;
    for (size_t run = 0; run < runs && !error; run++)
        error = run_group(command, group, count, observations);
    return error;
}

int measure_events(const struct native_command *command, struct measurement *measurements,
                   size_t count, size_t runs, struct observations *observations) {
    int error = 0;
    for (size_t first = 0, size = 0; first < count && !error; first += size) {
        struct measurement *group = &measurements[first];
        size = group->event.type == PERF_TYPE_BREAKPOINT ? BREAKPOINT_GROUP_SIZE : PMU_GROUP_SIZE;
        size = size < count - first ? size : count - first;
        error = repeat_group(command, group, size, runs, observations);
        /* Other users of the PMU may hold so many counters that the group is never scheduled,
         * though a single event would be. */
        for (size_t i = 0; size > 1 && i < size && !error; i++)
            if (!group[i].error && !group[i].counts.count)
                error = repeat_group(command, &group[i], 1, runs, observations);
    }
    return error;
}

static double seconds(struct timeval time) {
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

/* The process is looked at before it is waited for, since that takes its entry in /proc away. */
static int time_run(struct native_run *run, const struct native_command *command,
                    struct timing *timing) {
    int error = native_start(run, command);
    if (error)
        return error;
    double busy = usage_machine_seconds(), start = monotonic_seconds();
    native_release(run);
    siginfo_t info;
    while (waitid(P_PID, (id_t)run->pid, &info, WEXITED | WNOWAIT) != 0 && errno == EINTR)
        continue;
    double elapsed = monotonic_seconds() - start;
    timing->elapsed_seconds += elapsed;
    readings_add(&timing->run_seconds, elapsed);
    readings_add(&timing->lost_seconds, 1e-9 * (double)usage_ready_ns(run->pid));
    error = native_finish(run);
    busy = usage_machine_seconds() - busy - native_cpu_seconds(run);
    readings_add(&timing->rival_seconds, fmax(busy, 0) / (double)sysconf(_SC_NPROCESSORS_ONLN));
    return error;
}

int measure_time(const struct native_command *command, size_t runs, struct timing *timing) {
    for (size_t i = 0; i < runs; i++) {
        struct native_run run;
        int error = time_run(&run, command, timing);
        if (error)
            return error;
        readings_add(&timing->own_faults,
                     (double)(run.usage.ru_minflt + run.usage.ru_majflt - run.faults_before_exec));
        timing->user_seconds += seconds(run.usage.ru_utime);
        timing->kernel_seconds += seconds(run.usage.ru_stime);
        timing->minor_faults += (double)run.usage.ru_minflt;
        timing->major_faults += (double)run.usage.ru_majflt;
        timing->context_switches += (double)(run.usage.ru_nvcsw + run.usage.ru_nivcsw);
        double cpu_seconds = native_cpu_seconds(&run);
        readings_add(&timing->cpu_seconds, cpu_seconds);
        if (1000 * cpu_seconds >= TIMING_SHORTEST_MS)
            readings_add(&timing->hertz, host_clock_hertz());
    }
    return 0;
}

/* The kernel knows a run's CPU time exactly, but splits it into user and kernel time by where its
 * ticks fell. So the split is taken over all runs, and has the error of a sample. */
static struct estimate part_of_cpu_time(const struct timing *timing, double part) {
    struct estimate cpu = estimate_time(&timing->cpu_seconds);
    double all = timing->user_seconds + timing->kernel_seconds;
    if (all <= 0)
        return cpu;
    struct estimate share = estimate_share(part / SECONDS_PER_TICK, all / SECONDS_PER_TICK);
    return (struct estimate){cpu.value * share.value / 100,
                             hypot(cpu.noise * share.value, cpu.value * share.noise) / 100};
}

struct estimate timing_user_seconds(const struct timing *timing) {
    return part_of_cpu_time(timing, timing->user_seconds);
}

struct estimate timing_kernel_seconds(const struct timing *timing) {
    return part_of_cpu_time(timing, timing->kernel_seconds);
}

bool timing_cycles(const struct timing *timing, struct estimate *cycles) {
    struct estimate user = timing_user_seconds(timing);
    if (1000 * user.value < TIMING_SHORTEST_MS)
        return false;
    struct estimate clock = estimate_count(&timing->hertz);
    *cycles = (struct estimate){user.value * clock.value,
                                hypot(user.noise * clock.value, user.value * clock.noise)};
    return true;
}
