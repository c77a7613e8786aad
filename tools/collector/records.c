/* The records of a run, from when one is handed out until no process uses it. */
#include "tools/collector/internal.h"

#include "tools/base/message.h"

#include <string.h>
#include <time.h>

static void print_notices(struct collector *collector, struct tracked_record *tracked) {
    const struct record *record = tracked->file.record;
    uint32_t count = __atomic_load_n(&record->header.notice_count, __ATOMIC_ACQUIRE);
    for (uint32_t i = 0; i < count && i < RECORD_MAX_NOTICES; i++) {
        const struct record_notice *notice = &record->notices[i];
        if (tracked->printed_notices >> i & 1 ||
            !__atomic_load_n(&notice->published, __ATOMIC_ACQUIRE))
            continue;
        tracked->printed_notices |= UINT32_C(1) << i;
        if (collector->quiet && !memcmp(notice->text, FAILURE_NOTICE, strlen(FAILURE_NOTICE)))
            message("%.*s", (int)sizeof notice->text, notice->text);
        collector_notice(collector, "%.*s", (int)sizeof notice->text, notice->text);
    }
}

void records_add(struct collector *collector, struct record_file file) {
    struct tracked_record *tracked = memory_allocate(1, sizeof *tracked);
    tracked->file = file;
    ARRAY_PUSH(&collector->records, tracked);
    NOTIFY(collector, record_added, &tracked->file);
}

static bool has_run(const struct record_file *file) {
    uint32_t state = file->record->header.state;
    return (state == RECORD_RUNNING || state == RECORD_FINISHED) &&
           run_files_settings(file)->launch.failure == LAUNCH_OK;
}

static void report_failed_launch(struct collector *collector, const struct record_file *file) {
    const struct launch *launch = &run_files_settings(file)->launch;
    if (file->record->header.origin_id == 0) {
        NOTIFY(collector, yield_terminal);
        collector->status = command_explain(&collector->command, launch);
    } else if (launch->failure == LAUNCH_RUNTIME) {
        collector_notice(collector, "cannot start %.400s: %.400s: %s", launch->path,
                         launch->culprit, strerror(abs(launch->error)));
    }
}

static void end_record(struct collector *collector, size_t index) {
    struct tracked_record **slot = &collector->records.items[index], *tracked = *slot;
    memmove(slot, slot + 1, (--collector->records.count - index) * sizeof *slot);
    print_notices(collector, tracked);
    collector->runtime_has_started |= tracked->file.record->header.module_count > 0;
    if (run_files_settings(&tracked->file)->launch.failure != LAUNCH_OK)
        report_failed_launch(collector, &tracked->file);
    NOTIFY(collector, record_ended, &tracked->file, has_run(&tracked->file));
    channel_forget_record(collector->channel, &tracked->file);
    record_file_close(&tracked->file);
    free(tracked);
}

void records_sweep(struct collector *collector) {
    for (size_t i = 0; i < collector->records.count;) {
        if (run_files_record_in_use(&collector->records.items[i]->file)) {
            print_notices(collector, collector->records.items[i++]);
            continue;
        }
        /* Observers tell an exec from an exit by the record that follows. */
        collector_take_arrivals(collector);
        end_record(collector, i);
    }
    collector->last_sweep = monotonic_ns();
    if (collector->sweep_pause < LONGEST_SWEEP_PAUSE)
        collector->sweep_pause *= 2;
}

void records_end_all(struct collector *collector) {
    uint64_t deadline = monotonic_ns() + GRACE;
    records_sweep(collector);
    while (collector->records.count > 0 && monotonic_ns() < deadline) {
        nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
        records_sweep(collector);
    }
    size_t survivors = 0;
    for (; collector->records.count > 0; end_record(collector, 0)) {
        const struct record_header *header = &collector->records.items[0]->file.record->header;
        survivors += header->state != RECORD_FINISHED && header->state != RECORD_ABANDONED &&
                     header->pid != collector->guest.outcome.pid;
    }
    if (survivors == 1)
        collector_notice(collector, "1 process is still running, and goes on unrecorded");
    else if (survivors > 1)
        collector_notice(collector, "%zu processes are still running, and go on unrecorded",
                         survivors);
}
