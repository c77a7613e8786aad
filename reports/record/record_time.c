/* See record_time.h. */
#include "reports/record/record_time.h"

static bool is_possible(const struct record_file *file, const struct critical_path *path) {
    enum { MOST_PER_NS = 64 }; /* a simulated CPU may be slower than the simulation */
    uint64_t limit = file->ended_at * MOST_PER_NS + record_file_count_limit(file);
    if (path->user < limit && path->kernel < limit && path->wait < limit &&
        path->doubtful <= path->wait)
        return true;
    record_file_mark_damaged(file);
    return false;
}

static uint64_t real_wait(const struct record_file *file, const struct record_thread *thread) {
    uint64_t start = thread->open_call.started_at;
    return start && start < file->ended_at && !thread->finished ? file->ended_at - start : 0;
}

/* A process that was killed has left no end path. Threads that were running then show how far it
 * had come. If all were blocked, they were waiting for the outside world, which counts as it is. */
static struct critical_path path_at_death(const struct record_file *file) {
    struct critical_path running = {0}, blocked = {0};
    for (uint32_t i = 0, count = record_thread_count(file->record); i < count; i++) {
        struct record_thread thread = RECORD_COPY(file->record->threads[i]);
        if (thread.finished || !is_possible(file, &thread.path))
            continue;
        struct critical_path *longest = thread.open_call.started_at ? &blocked : &running;
        thread.path.wait += real_wait(file, &thread);
        if (critical_path_length(&thread.path) > critical_path_length(longest))
            *longest = thread.path;
    }
    return critical_path_length(&running) ? running : blocked;
}

struct critical_path record_end_path(const struct record_file *file) {
    if (!file->ns_per_tick)
        return (struct critical_path){0};
    struct critical_path path = RECORD_COPY(file->record->header.end_path);
    return critical_path_length(&path) && is_possible(file, &path) ? path : path_at_death(file);
}

void record_add_open_wait(const struct record_file *file, const struct critical_path *end,
                          const struct record_thread *thread, uint64_t *costs) {
    uint64_t real = real_wait(file, thread), reached = critical_path_length(&thread->path);
    if (!real || critical_path_length(end) <= reached)
        return;
    uint64_t native = critical_path_length(end) - reached, wait = native < real ? native : real;
    costs[EVENT_WAIT] += wait;
    costs[EVENT_IDLE] += thread->open_call.is_idle ? wait : 0;
}
