/* Adds the tallies of records to the parts that they belong in; see parts.h. */
#include "reports/builder/parts.h"

#include "reports/base/check.h"
#include "reports/builder/python.h"

struct unplaced_jump {
    struct tally_place site, target;
    uint64_t count;
    enum jump_kind kind;
};

/* The state of one record's tally. */
struct visit {
    struct builder *builder;
    const struct record_file *file;
    struct open_part *open;
    ARRAY(struct object_reference) modules; /* the object is UINT32_MAX until it is needed */
    struct python_names python;
    ARRAY(struct unplaced_jump) jumps;
    bool is_dump;
};

static struct bank_mark *find_mark(struct builder *builder, const struct record_file *file,
                                   int bank, bool creates) {
    ARRAY_EACH (struct bank_mark, marked, &builder->marks) {
        if (marked->record == file->id && marked->bank == bank)
            return marked;
    }
    if (!creates)
        return NULL;
    builder->was_marked = true;
    ARRAY_PUSH(&builder->marks, (struct bank_mark){.record = file->id, .bank = bank});
    return &ARRAY_LAST(&builder->marks);
}

static int add_data(struct builder *builder, const struct record_file *file, int bank,
                    struct profile_part *part, bool is_last) {
    struct builder_data data = builder->options.data;
    struct builder_bank added = {file, bank, builder->objects, part, is_last};
    return data.add && !builder->is_by_thread ? data.add(data.context, added) : 0;
}

void builder_zero(struct builder *builder, const struct record_file *file) {
    bool by_bank = builder->options.separate_threads;
    uint32_t count =
        by_bank ? record_published(&file->record->header.bank_count, RECORD_MAX_BANKS) : 1;
    for (uint32_t i = 0; i < count; i++) {
        int bank = by_bank ? (int)i : TALLY_ALL_BANKS;
        struct bank_mark *marked = find_mark(builder, file, bank, true);
        tally_visit(file, bank, &(struct tally_visitor){.since = &marked->mark});
        add_data(builder, file, bank, NULL, false);
        if (!by_bank)
            thread_marks_advance(&marked->threads, file);
    }
}

static inline struct code_place place_in_object(struct visit *visit, struct tally_place place) {
    if (is_python_address(place.address))
        return python_place(&visit->python, visit->builder->profile, visit->file->record,
                            place.address);
    uint32_t index = place.module < RECORD_MAX_MODULES ? place.module : 0;
    while (visit->modules.count <= index)
        ARRAY_PUSH(&visit->modules, (struct object_reference){.object = UINT32_MAX});
    struct object_reference *module = &visit->modules.items[index];
    if (module->object == UINT32_MAX)
        *module = objects_find(visit->builder->objects, visit->file, index);
    return (struct code_place){place.address - module->bias, module->object};
}

static void add_python_cost(struct visit *visit, struct code_place place, const uint64_t *costs) {
    struct profile *profile = visit->builder->profile;
    uint64_t values[PROFILE_EVENT_COUNT];
    for (size_t i = 0; i < profile->event_count; i++)
        values[i] = costs[visit->builder->events[i]];
    struct profile_cost row = python_row(profile, place);
    profile_add_cost(profile, visit->open->part, row.function, row.position, values);
}

static void visit_instructions(void *context, uint32_t module,
                               const struct tally_instruction *instructions, size_t count) {
    struct visit *visit = context;
    struct code_place first =
        place_in_object(visit, (struct tally_place){module, instructions->address});
    if (first.object == PYTHON_OBJECT)
        add_python_cost(visit, first, instructions->costs);
    else
        counts_add_instructions(&visit->open->counts, first, instructions, count);
}

/* This may run on another thread, so it leaves the places in the process for place_calls. */
static void visit_call(void *context, const struct tally_call *call) {
    struct visit *visit = context;
    if ((!call->count && !call->costs[EVENT_IR] && !call->costs[EVENT_TIME]) ||
        call->site.address == RECORD_NO_SITE)
        return;
    struct counted_call counted = {{call->site.address, call->site.module},
                                   {call->target.address, call->target.module},
                                   call->count,
                                   0};
    if (call->jump)
        ARRAY_PUSH(&visit->jumps,
                   (struct unplaced_jump){call->site, call->target, call->count, call->jump});
    else
        counts_add_call(&visit->open->counts, counted, call->costs);
}

static void place_calls(struct visit *visit, size_t first) {
    struct counts *counts = &visit->open->counts;
    for (size_t i = first; i < counts->calls.count; i++) {
        struct counted_call *call = &counts->calls.items[i];
        call->site =
            place_in_object(visit, (struct tally_place){call->site.object, call->site.address});
        call->target =
            place_in_object(visit, (struct tally_place){call->target.object, call->target.address});
    }
    ARRAY_EACH (const struct unplaced_jump, jump, &visit->jumps) {
        struct code_place site = place_in_object(visit, jump->site);
        struct code_place target = place_in_object(visit, jump->target);
        if (site.object != PYTHON_OBJECT && site.object == target.object)
            ARRAY_PUSH(&counts->jumps,
                       (struct counted_jump){site, target.address, jump->count, jump->kind});
    }
    ARRAY_FREE(&visit->jumps);
}

struct open_part *parts_open(struct builder *builder) {
    ARRAY_PUSH(&builder->parts, (struct open_part){profile_add_part(builder->profile),
                                                   {.events = builder->events,
                                                    .event_count = builder->profile->event_count},
                                                   false});
    return &ARRAY_LAST(&builder->parts);
}

static struct open_part *open_process_part(struct builder *builder, const struct record *record) {
    struct open_part *open = parts_open(builder);
    open->part->pid = record->header.pid;
    char *command = record_command_line(record);
    open->part->command = profile_string(builder->profile, command);
    free(command);
    return open;
}

static int add_bank(struct visit *visit, const struct record_file *file, int bank) {
    counts_tidy(&visit->open->counts);
    uint64_t totals[EVENT_COUNT] = {0};
    struct bank_mark *marked = find_mark(visit->builder, file, bank, visit->is_dump);
    struct tally_mark *mark = marked ? &marked->mark : NULL;
    visit->builder->time.is_partial |= mark != NULL;
    visit->open->is_partial |= mark || file->record->header.was_switched;
    struct builder *builder = visit->builder;
    bool is_own_part =
        visit->is_dump || builder->options.separate_processes || builder->options.separate_threads;
    struct kernel_entries *entries =
        is_own_part ? memory_allocate(1, sizeof *entries) : &builder->kernel_entries;
    size_t first_call = visit->open->counts.calls.count;
    int error =
        tally_visit(file, bank,
                    &(struct tally_visitor){visit, visit_instructions, visit_call, totals, mark,
                                            &builder->cost_so_far, entries->costs, true});
    place_calls(visit, first_call);
    if (is_own_part) {
        add_system_call_subtotals(entries, builder->events, builder->profile, visit->open->part);
        free(entries);
    }
    for (size_t i = 0; i < EVENT_COUNT && !visit->is_dump; i++)
        visit->builder->totals.events[i] += totals[i];
    return error ? error : add_data(builder, file, bank, visit->open->part, !visit->is_dump);
}

/* Python's rows are in the part already, and the rest are still in the counts. */
uint64_t parts_total_so_far(const struct open_part *open, size_t event) {
    return open->part->totals[event] + open->counts.totals[event];
}

static int add_process(struct visit *visit, const struct record_file *file) {
    struct builder *builder = visit->builder;
    uint64_t costs[PROFILE_EVENT_COUNT] = {0};
    for (size_t i = 0; i < builder->profile->event_count; i++)
        costs[i] = parts_total_so_far(visit->open, i);
    int error = add_bank(visit, file, TALLY_ALL_BANKS);
    if (!builder->options.subtotals)
        return error;
    for (size_t i = 0; i < builder->profile->event_count; i++)
        costs[i] = parts_total_so_far(visit->open, i) - costs[i];
    struct bank_mark *marked = find_mark(builder, file, TALLY_ALL_BANKS, false);
    struct thread_marks at_start = {0};
    add_process_subtotals(builder->profile, visit->open->part, file, builder->events, costs,
                          marked ? &marked->threads : &at_start);
    ARRAY_FREE(&at_start.threads);
    return error;
}

/* Until its exec, a vfork child works for the thread that waits for it. The map leads from a tid to
 * the index of its part. */
static struct open_part *thread_part(struct builder *builder, const struct record *record,
                                     const struct record_thread *thread, struct map *parts) {
    uint32_t index = map_get(parts, (uint32_t)thread->lender_tid, 0);
    if (!thread->borrower_pid || index == MAP_ABSENT) {
        index = (uint32_t)builder->parts.count;
        struct profile_part *part = open_process_part(builder, record)->part;
        part->tid = thread->tid;
        part->name =
            string_pool_add_bytes(&builder->profile->strings, thread->name, sizeof thread->name);
    }
    map_set(parts, (uint32_t)thread->tid, 0, index);
    return &builder->parts.items[index];
}

static int add_threads(struct visit *visit, const struct record_file *file) {
    const struct record *record = file->record;
    struct map seen_banks = {0}, last_users = {0}, parts = {0};
    int error = 0;
    for (uint32_t i = 0, count = record_thread_count(record); i < count; i++)
        map_set(&last_users, RECORD_COPY(record->threads[i].bank), 0, i);
    for (uint32_t i = 0, count = record_thread_count(record); i < count && !error; i++) {
        struct record_thread thread = RECORD_COPY(record->threads[i]);
        if (thread.bank >= RECORD_MAX_BANKS) {
            record_file_mark_damaged(file);
            continue;
        }
        /* Threads share a bank only when the record has run out of them, or may use no more. */
        if (map_intern(&seen_banks, thread.bank, 0, i) != i)
            continue;
        if (visit->builder->is_by_thread && map_get(&last_users, thread.bank, 0) != i) {
            visit->builder->has_dropped_threads = true;
            continue;
        }
        visit->open = thread_part(visit->builder, record, &thread, &parts);
        error = add_bank(visit, file, (int)thread.bank);
    }
    map_free(&seen_banks);
    map_free(&last_users);
    map_free(&parts);
    return error;
}

int parts_add_record(struct builder *builder, const struct record_file *file, bool is_dump) {
    CHECK(!builder->is_finished);
    CHECK(file->model == builder->options.model);
    const struct record *record = file->record;
    struct visit visit = {.builder = builder, .file = file, .is_dump = is_dump};
    int error = 0;
    if (builder->options.separate_threads) {
        error = add_threads(&visit, file);
    } else {
        if (builder->options.separate_processes || is_dump)
            visit.open = open_process_part(builder, record);
        else
            visit.open = builder->parts.count ? builder->parts.items : parts_open(builder);
        if (!file->origin_id)
            visit.open->part->pid = record->header.pid;
        error = add_process(&visit, file);
    }
    if (record->header.lost_stack)
        profile_set_note(builder->profile, PROFILE_NOTE_LOST_STACK,
                         "a switch of stacks was not followed, so some calls have the wrong cost");
    if (record_file_is_damaged(file))
        profile_set_note(
            builder->profile, PROFILE_NOTE_DAMAGED,
            "the program wrote into simprof's memory, so counts may be missing or wrong");
    ARRAY_FREE(&visit.modules);
    ARRAY_FREE(&visit.python.functions);
    return error;
}
