/* Follows a run's records, and has their parts named at the end; see builder.h. */
#include "reports/builder/builder.h"

#include "reports/base/check.h"
#include "reports/builder/costless_calls.h"
#include "reports/builder/naming.h"
#include "reports/builder/parts.h"

#include <string.h>
#include <sys/param.h>

const char *const MODEL_NAMES[] = {[MODEL_COUNT] = "count",
                                   [MODEL_SIM] = "sim",
                                   [MODEL_DETAIL] = "detail",
                                   [MODEL_FAST] = "fast",
                                   NULL};

static bool is_counted(struct builder_options options, enum event event) {
    if (event == EVENT_COH)
        return options.data.add;
    if (event >= CODE_EVENT_COUNT)
        return event == EVENT_SYSCALLS || options.core_count;
    return options.model != MODEL_COUNT || !is_simulated(event);
}

struct builder *builder_create(struct profile *profile, struct builder_options options) {
#define DESCRIBE(id, name, meaning) {name, meaning},
    static const char *const events[][2] = {PROFILE_EVENTS(DESCRIBE)};
#undef DESCRIBE
    CHECK(!profile->event_count && !profile->parts.count);
    struct builder *builder = memory_allocate(1, sizeof *builder);
    *builder = (struct builder){
        .profile = profile,
        .options = options,
        .objects = objects_create(options.inlined != INLINE_NO || options.data.add)};
    for (const enum event *event = options.events; event && *event != EVENT_COUNT; event++)
        builder->events[profile_add_event(profile, events[*event][0], "")] = *event;
    for (enum event event = 0; !options.events && event < PROFILE_EVENT_COUNT; event++) {
        if (!is_counted(options, event))
            continue;
        char *meaning = memory_format(
            "%s%s", events[event][1],
            options.model == MODEL_FAST && is_simulated(event) ? ", estimated from bursts" : "");
        builder->events[profile_add_event(profile, events[event][0], meaning)] = event;
        free(meaning);
    }
    builder->event_count = profile->event_count;
    profile->has_addresses = profile->has_lines = profile->outermost_calls = true;
    profile_set_note(profile, PROFILE_NOTE_MODEL, MODEL_NAMES[options.model]);
    if (options.inlined != INLINE_NO)
        profile_set_note(profile, PROFILE_NOTE_INLINED, INLINED_NOTE);
    if (options.keeps_thread_parts) {
        struct builder *twin = memory_allocate(1, sizeof *twin);
        *twin = *builder;
        twin->options.separate_threads = twin->is_by_thread = true;
        builder->by_thread = twin;
    }
    return builder;
}

static void free_mark(struct bank_mark *marked) {
    tally_mark_free(&marked->mark);
    ARRAY_FREE(&marked->threads.threads);
}

static void drop_thread_part(struct builder *twin, struct open_part *open) {
    counts_free(&open->counts);
    profile_free_part(open->part);
    *open = twin->parts.items[--twin->parts.count];
}

void builder_destroy(struct builder *builder) {
    if (builder->by_thread) {
        while (builder->by_thread->parts.count)
            drop_thread_part(builder->by_thread, builder->by_thread->parts.items);
        ARRAY_FREE(&builder->by_thread->parts);
        free(builder->by_thread);
    }
    ARRAY_EACH (struct open_part, open, &builder->parts) {
        counts_free(&open->counts);
    }
    ARRAY_EACH (struct bank_mark, marked, &builder->marks) {
        free_mark(marked);
    }
    ARRAY_FREE(&builder->marks);
    ARRAY_FREE(&builder->parts);
    objects_destroy(builder->objects);
    free(builder);
}

void builder_watch(struct builder *builder, const struct record_file *file) {
    builder->record_count++;
    objects_watch(builder->objects, file->record);
}

void builder_forget(struct builder *builder, const struct record_file *file) {
    objects_forget(builder->objects, file->record);
    for (size_t i = builder->marks.count; i--;) {
        if (builder->marks.items[i].record == file->id) {
            free_mark(&builder->marks.items[i]);
            builder->marks.items[i] = builder->marks.items[--builder->marks.count];
        }
    }
}

struct symbols *builder_symbols(struct builder *builder, const struct record_file *file,
                                uint32_t module, uint64_t *bias) {
    struct object_reference found = objects_find(builder->objects, file, module);
    *bias = found.bias;
    return objects_take_symbols(builder->objects, found.object);
}

void builder_read_inode(struct builder *builder, uint64_t inode) {
    objects_read_inode(builder->objects, inode);
}

void builder_read_descriptor(struct builder *builder, const struct record_file *file,
                             uint32_t module, int fd) {
    objects_read_descriptor(builder->objects, file->record, module, fd);
}

const char *builder_event(const struct builder *builder, size_t index, enum event *event) {
    if (index >= builder->event_count)
        return NULL;
    *event = builder->events[index];
    return profile_text(builder->profile, builder->profile->events[index].name);
}

static void count_threads(struct run_totals *totals, const struct record_file *file) {
    uint32_t count = record_thread_count(file->record);
    /* The process and the thread that made an exec were counted with the record before. */
    bool goes_on = file->from_exec && file->origin_id && count;
    totals->processes += !goes_on;
    totals->threads += count - goes_on;
    for (uint32_t i = 0; i < count; i++) {
        struct record_thread thread = RECORD_COPY(file->record->threads[i]);
        totals->processes += thread.borrower_pid && thread.borrower_pid == thread.tid;
    }
}

/* A build runs thousands of processes, so only the costliest threads' parts are kept. */
static void add_thread_parts(struct builder *builder, const struct record_file *file) {
    struct builder *twin = builder->by_thread;
    if (builder->record_count == 1 && record_thread_count(file->record) == 1)
        return;
    size_t listed = builder->profile->parts.count;
    if (parts_add_record(twin, file, false) != 0)
        twin->has_dropped_threads = true;
    builder->profile->parts.count = listed;
    while (twin->parts.count > MOST_THREAD_PARTS) {
        struct open_part *cheapest = twin->parts.items;
        ARRAY_EACH (struct open_part, open, &twin->parts)
            cheapest =
                parts_total_so_far(open, 0) < parts_total_so_far(cheapest, 0) ? open : cheapest;
        drop_thread_part(twin, cheapest);
        twin->has_dropped_threads = true;
    }
}

int builder_add(struct builder *builder, const struct record_file *file) {
    objects_forget(builder->objects, file->record);
    int error = parts_add_record(builder, file, false);
    if (builder->by_thread && !builder->was_marked)
        add_thread_parts(builder, file);
    run_time_add_record(&builder->time, file);
    builder_forget(builder, file);
    count_threads(&builder->totals, file);
    return error;
}

/* The runtime follows calls even while it counts nothing, which leaves calls without a cost. Such a
 * call is kept only if both of its functions were measured, as happens with recursion. */
static void drop_unmeasured_calls(const struct profile *profile, struct profile_part *part) {
    bool *was_measured = memory_allocate(profile->functions.count + 1, sizeof *was_measured);
    ARRAY_EACH (const struct profile_cost, cost, &part->costs) {
        was_measured[cost->function] = true;
    }
    size_t kept = 0;
    ARRAY_EACH (const struct profile_call, call, &part->calls) {
        if (profile_value(profile, call->values, 0) ||
            (was_measured[call->caller] && was_measured[call->callee]))
            part->calls.items[kept++] = *call;
    }
    part->calls.count = kept;
    free(was_measured);
}

static void finish_part(struct builder *builder, struct open_part *open) {
    /* Python's rows are sorted first, which is cheap while they are the only ones. */
    profile_normalize(builder->profile, open->part);
    inlining_objects with_inlined = {0};
    name_counts(builder->profile, open->part, &open->counts, builder->objects, &with_inlined);
    profile_normalize(builder->profile, open->part);
    if (open->is_partial)
        drop_unmeasured_calls(builder->profile, open->part);
    if (builder->options.examine)
        builder->options.examine(builder->profile, open->part);
    /* A forked child returns from calls that its parent made. Viewers would take a call with
     * no count for self cost. */
    ARRAY_EACH (struct profile_call, call, &open->part->calls) {
        call->count += !call->count;
    }
    uint64_t length = MAX(builder->totals.events[EVENT_IR], open->part->totals[0]);
    if (builder->options.inlined != INLINE_NO)
        separate_inlined(builder->profile, open->part, &with_inlined,
                         builder->options.inlined == INLINE_ALL ? UINT64_MAX : length);
    ARRAY_FREE(&with_inlined);
    fund_costless_calls(builder->profile, open->part);
}

int builder_dump(struct builder *builder, const struct record_file *file) {
    size_t first = builder->parts.count;
    int error = parts_add_record(builder, file, true);
    profile_remove_note(builder->profile, PROFILE_NOTE_NOT_INLINED);
    for (size_t i = first; i < builder->parts.count; i++)
        finish_part(builder, &builder->parts.items[i]);
    builder->parts.count = first;
    return error;
}

void builder_finish(struct builder *builder, struct run_totals *totals) {
    CHECK(!builder->is_finished);
    builder->is_finished = true;
    profile_remove_note(builder->profile, PROFILE_NOTE_NOT_INLINED);
    if (!builder->parts.count)
        parts_open(builder);
    add_system_call_subtotals(&builder->kernel_entries, builder->events, builder->profile,
                              builder->parts.items[0].part);
    ARRAY_EACH (struct open_part, open, &builder->parts) {
        finish_part(builder, open);
    }
    builder->totals.path = run_time_note(&builder->time, builder->totals.events,
                                         builder->options.core_count, builder->profile);
    *totals = builder->totals;
    /* The tally's own sums differ where a dump has left an instruction with a negative cost. */
    for (size_t i = 0; i < builder->event_count; i++) {
        totals->events[builder->events[i]] = 0;
        ARRAY_EACH (const struct open_part, open, &builder->parts)
            totals->events[builder->events[i]] += open->part->totals[i];
    }
}

struct profile builder_thread_parts(struct builder *builder, bool *lacks_some) {
    CHECK(builder->is_finished && builder->by_thread);
    struct builder *twin = builder->by_thread;
    size_t count = builder->was_marked ? 0 : twin->parts.count;
    twin->totals = builder->totals; /* the run's length decides what is inlined */
    for (size_t i = 0; i < count; i++)
        finish_part(twin, &twin->parts.items[i]);
    struct profile view = *builder->profile;
    memset(&view.parts, 0, sizeof view.parts);
    for (size_t i = 0; i < count; i++)
        ARRAY_PUSH(&view.parts, twin->parts.items[i].part);
    *lacks_some = twin->has_dropped_threads;
    return view;
}

struct symbols_lender builder_lender(struct builder *builder) {
    return (struct symbols_lender){objects_lend, builder->objects};
}

void builder_save_names(struct builder *builder) {
    objects_save(builder->objects);
}
