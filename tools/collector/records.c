/* The records of a run, from when one is handed out until no process uses it. */
#include "tools/collector/internal.h"

#include "reports/base/check.h"
#include "tools/base/message.h"
#include "tools/collector/snapshots.h"
#include "vm/repeatable/run_state.h"

#include <string.h>
#include <time.h>

static bool is_printed_when_quiet(const struct collector *collector, const char *text) {
    ARRAY_EACH (char *const, earlier, &collector->notices) {
        if (!strcmp(*earlier, text))
            return false;
    }
    return !strncmp(text, FAILURE_NOTICE, strlen(FAILURE_NOTICE)) ||
           !strncmp(text, LIMIT_NOTICE, strlen(LIMIT_NOTICE)) ||
           !strncmp(text, LOST_ORDER_NOTICE, strlen(LOST_ORDER_NOTICE));
}

static void print_notices(struct collector *collector, struct tracked_record *tracked) {
    const struct record *record = tracked->file.record;
    uint32_t count = record_published(&record->header.notice_count, RECORD_MAX_NOTICES);
    for (uint32_t i = 0; i < count; i++) {
        if (tracked->printed_notices >> i & 1 ||
            !__atomic_load_n(&record->notices[i].published, __ATOMIC_ACQUIRE))
            continue;
        tracked->printed_notices |= UINT32_C(1) << i;
        struct record_notice notice = RECORD_COPY(record->notices[i]);
        notice.text[sizeof notice.text - 1] = 0;
        if (!strncmp(notice.text, FAILURE_NOTICE, strlen(FAILURE_NOTICE)))
            snapshots_distrust(&collector->files);
        if (collector->quiet && is_printed_when_quiet(collector, notice.text))
            message("%s", notice.text);
        collector_notice(collector, "%s", notice.text);
    }
}

void records_add(struct collector *collector, struct record_file file) {
    CHECK(file.record && file.id > 0);
    struct tracked_record *tracked = memory_allocate(1, sizeof *tracked);
    tracked->file = file;
    ARRAY_PUSH(&collector->records, tracked);
    NOTIFY(collector, record_added, &tracked->file);
}

static void report_failed_launch(struct collector *collector, const struct record_file *file) {
    struct launch launch = RECORD_COPY(run_files_settings(file)->launch);
    if (collector->role == COLLECTOR_ATTACHED) /* the attacher has been told */
        return;
    if (file->origin_id == 0) {
        NOTIFY(collector, yield_terminal);
        collector->status = command_explain(&collector->command, &launch);
    } else if (launch.failure == LAUNCH_RUNTIME) {
        collector_notice(collector, "cannot start %.400s: %.400s: %s", launch.path, launch.culprit,
                         strerror(abs(launch.error)));
    }
}

/* Takes the record off the list and gives it to the observers. The caller must release it. */
static struct tracked_record *report_end(struct collector *collector, size_t index) {
    CHECK(index < collector->records.count);
    struct tracked_record **slot = &collector->records.items[index], *tracked = *slot;
    const struct record_file *file = &tracked->file;
    memmove(slot, slot + 1, (--collector->records.count - index) * sizeof *slot);
    if (file->is_final && file->ns_per_tick)
        tracked->file.ended_at = monotonic_ns() - collector->clock_origin_ns;
    print_notices(collector, tracked);
    struct record_header header = RECORD_COPY(file->record->header);
    collector->runtime_has_started |= header.module_count > 0;
    bool has_failed = RECORD_COPY(run_files_settings(file)->launch.failure) != LAUNCH_OK;
    /* A launch fails before the process starts running. */
    if (has_failed && header.state != RECORD_UNUSED && header.state != RECORD_ABANDONED) {
        record_file_mark_damaged(file);
        has_failed = false;
    }
    if (has_failed)
        report_failed_launch(collector, file);
    bool ran = !has_failed && header.state != RECORD_UNUSED && header.state != RECORD_ABANDONED;
    NOTIFY(collector, record_ended, file, ran);
    /* The results are in doubt, so even a quiet run says this. */
    if (record_file_is_damaged(file)) {
        snapshots_distrust(&collector->files);
        NOTIFY(collector, yield_terminal);
        message("process %d wrote into simprof's memory, so its counts may be missing or wrong",
                header.pid);
    }
    return tracked;
}

static void release(struct collector *collector, struct tracked_record *tracked) {
    channel_forget_record(collector->channel, &tracked->file);
    record_file_close(&tracked->file);
    free(tracked);
}

static void end_record(struct collector *collector, size_t index) {
    release(collector, report_end(collector, index));
}

void records_sweep(struct collector *collector) {
    for (size_t i = 0; i < collector->records.count;) {
        if (run_files_record_in_use(&collector->records.items[i]->file)) {
            print_notices(collector, collector->records.items[i++]);
            continue;
        }
        /* Observers tell an exec from an exit by the record that follows. */
        collector_take_arrivals(collector);
        collector->records.items[i]->file.is_final = true;
        end_record(collector, i);
    }
    collector->last_sweep = monotonic_ns();
    if (collector->sweep_pause < LONGEST_SWEEP_PAUSE)
        collector->sweep_pause *= 2;
}

bool records_end_last(struct collector *collector, uint32_t id) {
    records_sweep(collector);
    if (collector->exiting || collector->records.count != 1 ||
        collector->records.items[0]->file.id != id)
        return false;
    collector->records.items[0]->file.is_final = true;
    collector->exiting = report_end(collector, 0);
    return true;
}

void records_end_all(struct collector *collector) {
    if (collector->exiting) {
        print_notices(collector, collector->exiting);
        release(collector, collector->exiting);
        collector->exiting = NULL;
    }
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
    if (collector->role == COLLECTOR_ATTACHED)
        return;
    if (survivors == 1)
        collector_notice(collector, "1 process is still running, and goes on unrecorded");
    else if (survivors > 1)
        collector_notice(collector, "%zu processes are still running, and go on unrecorded",
                         survivors);
}
