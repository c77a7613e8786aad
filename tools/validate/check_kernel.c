/* Compares what the simulation says of the kernel and of time with native runs: system calls, page
 * faults, time in the kernel, and the whole run's time. */
#include "tools/validate/validation.h"

#include "reports/base/text.h"
#include "tools/host/system_calls.h"

#include <math.h>

/* In percent. */
enum { CALLS_TOLERANCE = 1, FAULTS_TOLERANCE = 10, KERNEL_TOLERANCE = 40, RUN_TOLERANCE = 25 };

enum {
    MOST_TRACED_RUNS = 3,
    BUSY_PERCENT = 5,
    FEWEST_FAULTS = 500, /* the kernel's own, in starting a program, are some tens */
};

/* Returns NULL, or why there is no reference. */
static const char *trace_system_calls(struct validation *validation, struct row *row) {
    const struct validation_options *options = validation->options;
    struct readings readings = {0};
    struct system_call_count count;
    do {
        int error = system_calls_count(&validation->command, options->call_limit, &count);
        if (count.reached_limit)
            return findings_text(validation->table, "the native run went past --call-limit=%s",
                                 text_count(options->call_limit).text);
        const char *problem = validation_tracing_problem(validation, error, count.status);
        if (problem)
            return problem;
        readings_add(&readings, (double)count.calls);
    } while ((double)count.calls != row->value && readings.count < options->runs &&
             readings.count < MOST_TRACED_RUNS);
    row->source = "ptrace";
    row->reference = estimate_count(&readings);
    row->runs = readings.count;
    if (count.thread_count == 1 || row->reference.value == row->value)
        return NULL;
    /* Threads make more or fewer calls as they happen to meet, so no difference proves an error. */
    row->reference.noise = fmax(row->reference.noise, fabs(row->value - row->reference.value));
    return findings_text(validation->table,
                         "%u threads ran, and both tracing and simulation change how they meet",
                         count.thread_count);
}

static void check_system_calls(struct validation *validation) {
    uint64_t calls = simulation_total(&validation->simulation, EVENT_SYSCALLS);
    uint64_t limit = validation->options->call_limit;
    struct row row = {.event = "syscalls", .value = (double)calls, .tolerance = CALLS_TOLERANCE};
    validation_progress(validation, "tracing system calls");
    row.note = calls > limit
                   ? findings_text(validation->table, "too many to trace: --call-limit is %s",
                                   text_count(limit).text)
                   : trace_system_calls(validation, &row);
    findings_add(validation->table, row);
}

static void add_faults(struct validation *validation, const struct timing *timing) {
    struct row row = {.event = "page-faults",
                      .value = (double)simulation_total(&validation->simulation, EVENT_FAULTS),
                      .tolerance = FAULTS_TOLERANCE,
                      .source = "kernel",
                      .reference = estimate_count(&timing->own_faults),
                      .runs = timing->own_faults.count};
    row.is_too_weak = fmax(row.value, row.reference.value) < FEWEST_FAULTS;
    row.note = row.is_too_weak ? "too few to tell from those of starting a process" : NULL;
    findings_add(validation->table, row);
}

static void add_duration(struct validation *validation, struct row row, struct estimate seconds) {
    row.is_duration = true;
    row.reference = (struct estimate){1e9 * seconds.value, 1e9 * seconds.noise};
    row.runs = validation->timing.cpu_seconds.count;
    row.is_too_weak = fmax(row.value, row.reference.value) < TIMING_SHORTEST_MS * 1e6;
    if (row.is_too_weak)
        row.note =
            findings_text(validation->table, "too short to time: under %d ms", TIMING_SHORTEST_MS);
    findings_add(validation->table, row);
}

static void add_run_time(struct validation *validation, const struct timing *timing) {
    struct row row = {.event = "run-time",
                      .value = (double)validation->simulation.run_time_ns,
                      .tolerance = RUN_TOLERANCE};
    if (!validation->simulation.run_time_ns) {
        row.note = "part of the run was not counted, so it has no estimate";
        findings_add(validation->table, row);
        return;
    }
    row.source = "stopwatch";
    struct estimate elapsed = estimate_time(&timing->run_seconds);
    /* The estimate is for an idle machine. The kernel says how long the first thread waited for a
     * core; for the others, there is only how busy the machine was. */
    double lost = estimate_time(&timing->lost_seconds).value;
    if (validation->simulation.thread_count > 1)
        lost = fmax(lost, estimate_time(&timing->rival_seconds).value);
    if (100 * lost > elapsed.value * BUSY_PERCENT)
        row.note = findings_text(validation->table,
                                 "the machine was busy, which may have cost the command %.0f ms",
                                 1000 * lost);
    elapsed.noise = fmax(elapsed.noise, lost);
    add_duration(validation, row, elapsed);
}

void check_kernel(struct validation *validation) {
    check_system_calls(validation);
    if (!validation_estimates_time(validation))
        return;
    const struct timing *timing = validation_timing(validation);
    add_faults(validation, timing);
    add_duration(
        validation,
        (struct row){.event = "kernel-time",
                     .value = (double)simulation_total(&validation->simulation, EVENT_KERNEL),
                     .tolerance = KERNEL_TOLERANCE,
                     .source = "system-time"},
        timing_kernel_seconds(timing));
    add_run_time(validation, timing);
}
