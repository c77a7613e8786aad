/* Makes the subtotals of a process and its threads; see threads.h. */
#include "reports/builder/threads.h"

#include "reports/base/text.h"
#include "reports/record/record_time.h"

#include <string.h>

/* A build may run thousands of compilers, each with a long command line. */
enum { WIDEST_COMMAND = 1000 };

struct thread_row {
    struct profile_subtotal subtotal;
    bool is_finished;
    struct thread_costs costs;
};

struct thread_rows {
    ARRAY(struct thread_row) all;
};

/* Gives what the thread has counted since its mark, and moves the mark. */
static struct thread_costs take_costs(struct thread_marks *marks, const struct record_file *file,
                                      uint32_t number, struct record_thread *thread) {
    record_set_time(file, thread->totals);
    while (marks->threads.count <= number)
        ARRAY_PUSH(&marks->threads, (struct thread_costs){0});
    uint64_t *mark = marks->threads.items[number].events, limit = record_file_count_limit(file);
    struct thread_costs costs = {0};
    for (unsigned event = 0; event < PROFILE_EVENT_COUNT; event++) {
        uint64_t now = thread->totals[event] / (event == EVENT_CYCLES ? TICKS_PER_CYCLE : 1);
        if (now > mark[event] && now <= limit) {
            costs.events[event] = now - mark[event];
            mark[event] = now;
        }
    }
    return costs;
}

void thread_marks_advance(struct thread_marks *marks, const struct record_file *file) {
    for (uint32_t i = 0, count = record_thread_count(file->record); i < count; i++) {
        struct record_thread thread = RECORD_COPY(file->record->threads[i]);
        take_costs(marks, file, i, &thread);
    }
}

/* Until its exec, a vfork child works for the thread that waits for it. */
static void collect_threads(struct thread_rows *rows, struct profile *profile,
                            const struct record_file *file, struct thread_marks *marks) {
    struct map row_of_tid = {0};
    struct critical_path end = record_end_path(file);
    for (uint32_t i = 0, count = record_thread_count(file->record); i < count; i++) {
        struct record_thread thread = RECORD_COPY(file->record->threads[i]);
        uint32_t index = map_get(&row_of_tid, (uint32_t)thread.lender_tid, 0);
        if (!thread.borrower_pid || index == MAP_ABSENT) {
            index = (uint32_t)rows->all.count;
            uint32_t name =
                string_pool_add_bytes(&profile->strings, thread.name, sizeof thread.name);
            ARRAY_PUSH(&rows->all, (struct thread_row){.subtotal.tid = thread.tid,
                                                       .subtotal.name = name,
                                                       .is_finished = thread.finished});
        }
        map_set(&row_of_tid, (uint32_t)thread.tid, 0, index);
        record_add_open_wait(file, &end, &thread, thread.totals);
        struct thread_costs costs = take_costs(marks, file, i, &thread);
        for (unsigned event = 0; event < PROFILE_EVENT_COUNT; event++)
            rows->all.items[index].costs.events[event] += costs.events[event];
    }
    map_free(&row_of_tid);
    if (!rows->all.count || record_thread_count(file->record) == RECORD_MAX_THREADS)
        ARRAY_PUSH(&rows->all,
                   (struct thread_row){.subtotal.name = profile_string(profile, "(not listed)")});
}

static unsigned __int128 sum_of(const struct thread_rows *rows, enum event event,
                                bool with_finished) {
    unsigned __int128 sum = 0;
    ARRAY_EACH (const struct thread_row, row, &rows->all)
        sum += with_finished || !row->is_finished ? row->costs.events[event] : 0;
    return sum;
}

/* Makes the threads add up to the process's exact total. A finished thread has published all its
 * counts, so the others share what is left, in proportion to their own. If that cannot be done,
 * because of rounding or a dump in mid-run, all threads are scaled. */
static void fit_to_total(struct thread_rows *rows, enum event event, uint64_t total) {
    unsigned __int128 all = sum_of(rows, event, true), running = sum_of(rows, event, false);
    struct thread_row *last_running = NULL;
    ARRAY_EACH (struct thread_row, row, &rows->all)
        last_running = row->is_finished ? last_running : row;
    bool scales_all = !last_running || all - running > total;
    unsigned __int128 weight = scales_all ? all : running;
    uint64_t left = scales_all ? total : total - (uint64_t)(all - running);
    if (!weight) {
        (scales_all ? rows->all.items : last_running)->costs.events[event] = left;
        return;
    }
    ARRAY_EACH (struct thread_row, row, &rows->all) {
        uint64_t *cost = &row->costs.events[event], own = *cost;
        if (!own || (row->is_finished && !scales_all))
            continue;
        *cost = (uint64_t)((unsigned __int128)left * own / weight);
        left -= *cost;
        weight -= own;
    }
}

static struct profile_subtotal describe_process(struct profile *profile,
                                                const struct record *record) {
    char *whole = record_command_line(record),
         *program = record_string(record, record->header.program);
    char *command = strlen(whole) > WIDEST_COMMAND ? text_fit(whole, WIDEST_COMMAND)
                                                   : memory_copy_string(whole);
    struct profile_subtotal process = {.kind = SUBTOTAL_PROCESS,
                                       .pid = record->header.pid,
                                       .command = profile_string(profile, command),
                                       .program = profile_string(profile, program)};
    free(whole);
    free(command);
    free(program);
    return process;
}

void add_process_subtotals(struct profile *profile, struct profile_part *part,
                           const struct record_file *file, const enum event *events,
                           const uint64_t *costs, struct thread_marks *marks) {
    struct profile_subtotal process = describe_process(profile, file->record);
    profile_add_subtotal(profile, part, process, costs);
    struct thread_rows rows = {0};
    collect_threads(&rows, profile, file, marks);
    for (size_t i = 0; i < profile->event_count; i++)
        fit_to_total(&rows, events[i], costs[i]);
    ARRAY_EACH (const struct thread_row, row, &rows.all) {
        uint64_t values[PROFILE_EVENT_COUNT];
        for (size_t i = 0; i < profile->event_count; i++)
            values[i] = row->costs.events[events[i]];
        struct profile_subtotal thread = process;
        thread.kind = SUBTOTAL_THREAD;
        thread.tid = row->subtotal.tid;
        thread.name = row->subtotal.name;
        profile_add_subtotal(profile, part, thread, values);
    }
    ARRAY_FREE(&rows.all);
}
