/* Counts stat's events in native runs; see compare.h. `simprof validate` judges such figures. */
#include "tools/cli/stat/compare.h"

#include "tools/base/message.h"
#include "tools/host/diagnosis.h"
#include "tools/host/real_event.h"

#include <string.h>
#include <unistd.h>

static void expect(int error, const char *action) {
    if (error)
        message_fatal("--compare: cannot %s: %s", action, strerror(-error));
}

struct comparison *comparison_create(void) {
    struct comparison *comparison = memory_allocate(1, sizeof *comparison);
    expect(streams_open(&comparison->streams), "keep standard input");
    return comparison;
}

static void redirect_input(void *context) {
    const struct comparison *comparison = context;
    dup2(comparison->fds[STDIN_FILENO], STDIN_FILENO);
}

void comparison_begin_run(struct comparison *comparison, struct collector *collector) {
    expect(streams_begin(&comparison->streams, comparison->fds), "keep standard input");
    collector_observe(collector, &(struct collector_observer){.context = comparison,
                                                              .before_exec = redirect_input});
}

void comparison_end_run(struct comparison *comparison) {
    expect(streams_end(&comparison->streams), "keep standard input");
}

static void count_with_pmu(struct comparison *comparison, const struct native_command *command,
                           const struct event_list *events, size_t event_count, size_t runs) {
    struct host_pmu pmu = host_pmu_of(host_cpu_name());
    struct measurement *measurements = memory_allocate(event_count, sizeof *measurements);
    struct native_count **results = memory_allocate(event_count, sizeof *results);
    size_t count = 0;
    for (size_t i = 0; i < event_count; i++) {
        const struct listed_event *listed = &events->items[i];
        struct real_event real = real_event_of(listed->event, &pmu);
        if (listed->event->kind == NAMED_REAL || listed->kernel_only)
            continue;
        int error = real_event_probe(&real);
        if (error) {
            struct host_facts facts = host_facts_gather();
            comparison->why_missing = diagnose_counter(&facts, error).cause;
            continue;
        }
        comparison->counts[i].difference = real.difference;
        results[count] = &comparison->counts[i];
        measurements[count++] = real_event_measurement(&real);
    }
    expect(measure_events(command, measurements, count, runs, NULL), "run the command natively");
    for (size_t i = 0; i < count; i++) {
        if (!measurements[i].counts.count)
            continue;
        results[i]->source = measurements[i].is_scaled ? "pmu-scaled" : "pmu";
        results[i]->value = (uint64_t)estimate_count(&measurements[i].counts).value;
    }
    free(measurements);
    free(results);
}

static struct quantities mean_usage(const struct timing *timing) {
    double runs = (double)timing->cpu_seconds.count;
    struct quantities mean = {0};
    mean.of[QUANTITY_USER_TIME] = (uint64_t)(1e9 * timing->user_seconds / runs);
    mean.of[QUANTITY_SYSTEM_TIME] = (uint64_t)(1e9 * timing->kernel_seconds / runs);
    mean.of[QUANTITY_CPU_TIME] = mean.of[QUANTITY_USER_TIME] + mean.of[QUANTITY_SYSTEM_TIME];
    mean.of[QUANTITY_ELAPSED] = (uint64_t)(1e9 * timing->elapsed_seconds / runs);
    mean.of[QUANTITY_MINOR_FAULTS] = (uint64_t)(timing->minor_faults / runs);
    mean.of[QUANTITY_MAJOR_FAULTS] = (uint64_t)(timing->major_faults / runs);
    mean.of[QUANTITY_CONTEXT_SWITCHES] = (uint64_t)(timing->context_switches / runs);
    return mean;
}

void comparison_measure(struct comparison *comparison, const struct event_list *events,
                        size_t event_count, char *const *command, size_t runs) {
    struct native_command native = {command[0], command, &comparison->streams};
    struct timing timing = {0};
    runs = runs < MAX_RUNS ? runs : MAX_RUNS;
    comparison->counts = memory_allocate(event_count, sizeof *comparison->counts);
    count_with_pmu(comparison, &native, events, event_count, runs);
    for (size_t i = 0; i < event_count; i++) {
        const struct named_event *event = events->items[i].event;
        struct native_count *count = &comparison->counts[i];
        bool is_cycles = event == named_event_find("cycles") && !events->items[i].kernel_only;
        bool is_usage =
            event->kind == NAMED_REAL && event->parts != QUANTITY_BIT(QUANTITY_MIGRATIONS);
        if (count->source || !(is_cycles || is_usage))
            continue;
        if (!timing.cpu_seconds.count)
            expect(measure_time(&native, runs, &timing), "run the command natively");
        struct quantities usage = mean_usage(&timing);
        struct estimate cycles;
        if (is_usage)
            *count = (struct native_count){"kernel", named_event_value(event, &usage), NULL};
        else if (timing_cycles(&timing, &cycles))
            *count = (struct native_count){"user-time", (uint64_t)cycles.value,
                                           "user time multiplied by the measured clock rate"};
    }
}

void comparison_print_notes(const struct comparison *comparison, const struct event_list *events,
                            size_t event_count, FILE *out) {
    for (size_t i = 0; i < event_count; i++) {
        const struct native_count *count = &comparison->counts[i];
        const char *name = events->items[i].event->name;
        if (count->source && count->difference)
            fprintf(out, " Native %s: %s.\n", name, count->difference);
        if (count->source && strcmp(count->source, "pmu-scaled") == 0)
            fprintf(out, " Native %s: scaled up from part of the run.\n", name);
    }
    if (comparison->why_missing)
        fprintf(out,
                " Some native counts are missing: %s.\n `simprof validate COMMAND` can check them "
                "in other ways.\n",
                comparison->why_missing);
}
