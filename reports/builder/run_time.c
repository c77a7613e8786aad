/* See run_time.h. docs/formats.md describes the notes. */
#include "reports/builder/run_time.h"

#include "reports/base/memory.h"
#include "reports/record/record_time.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>

#define NAMED_CALL(name) [SYS_##name] = #name,
static const char *const CALL_NAMES[KERNEL_ENTRIES] = {
#include <system_call_names.inc>
    [KERNEL_UNKNOWN_CALL] = "(invalid)",
};
#undef NAMED_CALL

void run_time_add_record(struct run_time *time, const struct record_file *file) {
    struct critical_path path = record_end_path(file);
    time->is_partial |= file->record->header.was_switched;
    if (!file->record->header.depth &&
        critical_path_length(&path) > critical_path_length(&time->path))
        time->path = path;
}

void add_system_call_subtotals(const struct kernel_entries *entries, const enum event *events,
                               struct profile *profile, struct profile_part *part) {
    if (profile_find_event(profile, "Syscalls") < 0)
        return;
    for (unsigned number = 0; number < KERNEL_PAGE_FAULT; number++) {
        const uint64_t *costs = entries->costs[number];
        if (!costs[EVENT_SYSCALLS] && !costs[EVENT_TIME])
            continue;
        uint64_t values[PROFILE_EVENT_COUNT];
        for (size_t i = 0; i < profile->event_count; i++)
            values[i] = events[i] < CODE_EVENT_COUNT ? 0 : costs[events[i]];
        char unnamed[32];
        snprintf(unnamed, sizeof unnamed, "syscall_%u", number);
        uint32_t name = profile_string(profile, CALL_NAMES[number] ? CALL_NAMES[number] : unnamed);
        profile_add_subtotal(profile, part,
                             (struct profile_subtotal){.kind = SUBTOTAL_SYSTEM_CALL, .name = name},
                             values);
    }
}

struct critical_path run_time_path(const struct run_time *time, const uint64_t *totals,
                                   uint32_t core_count) {
    struct critical_path path = time->path;
    if (time->is_partial || !core_count || !critical_path_length(&path))
        return (struct critical_path){0};
    /* No run can do more work than its cores have time for. */
    uint64_t shortest = (totals[EVENT_TIME] - totals[EVENT_WAIT]) / core_count;
    if (shortest > critical_path_length(&path))
        path.user += shortest - critical_path_length(&path);
    return path;
}

struct critical_path run_time_note(const struct run_time *time, const uint64_t *totals,
                                   uint32_t core_count, struct profile *profile) {
    struct critical_path path = run_time_path(time, totals, core_count);
    if (!critical_path_length(&path))
        return path;
    char *value =
        memory_format("Time=%" PRIu64 " User=%" PRIu64 " Kernel=%" PRIu64 " Wait=%" PRIu64,
                      critical_path_length(&path), path.user, path.kernel, path.wait);
    profile_set_note(profile, PROFILE_NOTE_RUN_TIME, value);
    free(value);
    if (path.doubtful > critical_path_length(&path) / 10)
        profile_add_notice(profile,
                           "the estimated run time and Wait may be too long: a thread slept again "
                           "and again while others ran, and if it was polling for them it would "
                           "have slept less natively");
    return path;
}
