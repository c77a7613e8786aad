/* Counts a command that `stat` starts itself. Simulated totals come straight from the records; the
 * virtual PMU's tasks add the real events, and tell threads apart. */
#include "tools/cli/stat/stat.h"

#include "tools/base/message.h"
#include "tools/host/monotonic.h"
#include "tools/pmu/pmu.h"

#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>

struct launched {
    struct stat_job *job;
    struct stat_reading *reading;
    struct collector *collector;
    struct tasks *tasks; /* NULL if they are not needed */
    uint64_t needs;
    struct quantities ended; /* the records that have */
    uint64_t start_ns;
    bool cut_short;
    int status;
};

static int add_record(struct quantities *sum, const struct record_file *file) {
    struct quantities totals = {0};
    int error = tally_totals(file, TALLY_ALL_BANKS, totals.of);
    quantities_add(sum, &totals);
    return error;
}

static void record_ended(void *context, const struct record_file *file, bool ran) {
    struct launched *launched = context;
    int error = ran ? add_record(&launched->ended, file) : 0;
    if (error)
        launched->status =
            message_error("the counts lack process %d, whose counters are damaged: %s",
                          file->record->header.pid, strerror(-error));
}

static struct stat_row *add_row(struct launched *launched, struct quantities totals) {
    struct stat_job *job = launched->job;
    ARRAY_PUSH(&launched->reading->rows, (struct stat_row){0});
    struct stat_row *row = &ARRAY_LAST(&launched->reading->rows);
    totals.of[QUANTITY_ELAPSED] = launched->reading->elapsed_ns;
    for (size_t i = 0; i < job->events.count; i++) {
        const struct named_event *event = job->events.items[i].event;
        bool is_real = event->kind == NAMED_REAL;
        if (event->kind != NAMED_UNSUPPORTED && (is_real || !job->events.items[i].kernel_only) &&
            !(event->parts & usage_missing()))
            row->counts[i] = (struct stat_count){.value = named_event_value(event, &totals),
                                                 .origin = is_real ? STAT_REAL : STAT_SIMULATED};
    }
    return row;
}

static uint64_t nanoseconds(struct timeval time) {
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_usec * 1000;
}

/* wait4 misses processes that nobody waited for, and /proc misses the last moments of those that
 * were killed. So each source makes up for the other. */
static void top_up(struct quantities *sum, const struct rusage *usage) {
    struct quantities waited = {0};
    waited.of[QUANTITY_USER_TIME] = nanoseconds(usage->ru_utime);
    waited.of[QUANTITY_SYSTEM_TIME] = nanoseconds(usage->ru_stime);
    waited.of[QUANTITY_CPU_TIME] = waited.of[QUANTITY_USER_TIME] + waited.of[QUANTITY_SYSTEM_TIME];
    waited.of[QUANTITY_MINOR_FAULTS] = (uint64_t)usage->ru_minflt;
    waited.of[QUANTITY_MAJOR_FAULTS] = (uint64_t)usage->ru_majflt;
    waited.of[QUANTITY_CONTEXT_SWITCHES] = (uint64_t)(usage->ru_nvcsw + usage->ru_nivcsw);
    struct quantities more = quantities_since(&waited, sum);
    quantities_add(sum, &more);
}

/* The usage is NULL until the command has ended. */
static void take_reading(struct launched *launched, const struct rusage *usage) {
    bool per_thread = launched->job->per_thread;
    struct quantities sum = launched->ended;
    launched->reading->rows.count = 0;
    for (size_t i = 0; launched->tasks && i < launched->tasks->all.count; i++) {
        struct task *task = launched->tasks->all.items[i];
        task_refresh(task, launched->tasks->wanted);
        if (per_thread) {
            task_refresh_name(task);
            struct stat_row *row = add_row(launched, task->totals);
            row->tid = task->tid;
            memcpy(row->name, task->name, sizeof row->name);
        }
        for (int quantity = EVENT_COUNT; quantity < QUANTITY_COUNT; quantity++)
            sum.of[quantity] += task->totals.of[quantity];
    }
    if (per_thread)
        return;
    const struct record_file *file;
    for (size_t i = 0; (file = collector_record(launched->collector, i)); i++)
        if (file->record->header.state != RECORD_UNUSED)
            add_record(&sum, file);
    if (usage)
        top_up(&sum, usage);
    add_row(launched, sum);
}

static void end_early(void *context) {
    struct launched *launched = context;
    collector_signal(launched->collector, launched->cut_short ? SIGKILL : SIGTERM);
    launched->cut_short = true;
}

static bool has_all_intervals(const struct stat_job *job) {
    return job->interval_limit && job->intervals_printed >= job->interval_limit;
}

static void interval_passed(void *context) {
    struct launched *launched = context;
    if (has_all_intervals(launched->job))
        return;
    launched->reading->elapsed_ns = monotonic_ns() - launched->start_ns;
    take_reading(launched, NULL);
    stat_print_interval(launched->job, launched->reading);
    if (has_all_intervals(launched->job))
        end_early(launched);
}

int stat_launch(struct stat_job *job, struct stat_reading *reading,
                struct collector_outcome *outcome) {
    struct launched launched = {.job = job, .reading = reading};
    ARRAY_EACH (struct listed_event, listed, &job->events)
        launched.needs |= named_event_needs(listed->event) & ~QUANTITY_BIT(QUANTITY_ELAPSED);
    uint64_t followed = job->per_thread ? launched.needs : launched.needs & ~QUANTITIES_SIMULATED;

    launched.collector = collector_create(&job->guest, COLLECTOR_PARENT);
    struct pmu *pmu = pmu_attach(launched.collector, &job->guest);
    if (followed || job->per_thread)
        launched.tasks = pmu_follow_tasks(pmu, followed);
    collector_observe(launched.collector,
                      &(struct collector_observer){.context = &launched,
                                                   .record_ended = record_ended,
                                                   .tick = interval_passed,
                                                   .tick_ms = (unsigned)job->interval_ms});
    collector_observe(launched.collector,
                      &(struct collector_observer){.context = &launched,
                                                   .tick = end_early,
                                                   .tick_ms = (unsigned)job->timeout_ms});
    launched.start_ns = monotonic_ns();
    if (job->comparison)
        comparison_begin_run(job->comparison, launched.collector);
    int status = collector_run(launched.collector, job->command, outcome);
    if (job->comparison)
        comparison_end_run(job->comparison);
    if (status == 0) {
        reading->elapsed_ns = MAX(outcome->elapsed_ns, reading->elapsed_ns + 1);
        reading->has_times = true;
        reading->user_ns = nanoseconds(outcome->usage.ru_utime);
        reading->system_ns = nanoseconds(outcome->usage.ru_stime);
        take_reading(&launched, &outcome->usage);
        if (job->interval_ms && !has_all_intervals(job))
            stat_print_interval(job, reading);
    }
    if (launched.cut_short && WIFSIGNALED(outcome->wait_status))
        outcome->wait_status = 0; /* it ended as asked */
    collector_destroy(launched.collector);
    return status ? status : launched.status;
}
