/* Names each frame of each sample, and sums periods by position and by call. */
#include "reports/perf_data/sample_reader.h"

#include "reports/analysis/metric.h"
#include "reports/base/text.h"
#include "reports/inlined.h"
#include "reports/perf_data/frame_symbols.h"

#include <string.h>

#define SELF_COST MAP_ABSENT
#define OUTERMOST_FRAME MAP_ABSENT

/* A frame's address, with the names that were found for it. An address in inlined code has several
 * places in a row, from the innermost function out to the real one. */
struct place {
    uint32_t function;
    struct profile_position position;
    uint32_t stack_frame;
    bool is_stub, is_inlined;
};

/* The periods of one event in one thread: at a place, or under a call from a place. */
struct sum {
    uint32_t part, event;
    uint32_t place;  /* or OUTERMOST_FRAME, for the stacks that start at the callee */
    uint32_t callee; /* or SELF_COST */
    uint64_t weight;
};

struct reading {
    struct profile *profile;
    struct stacks *stacks;
    int *events; /* of the profile, for each of the file; -1 to skip */
    uint32_t *stack_events;
    uint64_t totals[PROFILE_MAX_EVENTS];
    uint64_t sample_count;
    bool overflowed;

    struct frame_symbols symbols;
    ARRAY(struct place) places;
    ARRAY(struct sum) sums;
    ARRAY(uint64_t) last_sample; /* in which each function was on the stack */
    struct map mapping_index, place_index, sum_index, part_index;
};

/* Code without a symbol is one function for each object, named like [libm.so.6]. */
static uint32_t name_function(struct profile *profile, const struct named_frame *frame) {
    const char *object = frame->object ? frame->object : "[unknown]";
    /* perf adds a symbol to the kernel's name, as in [kernel.kallsyms]_text. */
    size_t length = *object == '[' ? strcspn(object, "]") + 1 : SIZE_MAX;
    struct profile_function function = {
        .file = profile_string(profile, frame->entry_file),
        .object = string_pool_add_bytes(&profile->strings, object, length)};
    if (*frame->build_id)
        profile_set_build_id(profile, function.object, profile_string(profile, frame->build_id));
    char *bracketed = memory_format("[%s]", text_base_name(object));
    function.name = frame->symbol.name ? profile_string(profile, frame->symbol.name)
                    : *object == '['   ? function.object
                                       : profile_string(profile, bracketed);
    free(bracketed);
    return profile_add_function(profile, function);
}

static void add_place(struct reading *reading, struct place place) {
    const struct profile *profile = reading->profile;
    while (reading->last_sample.count < profile->functions.count)
        ARRAY_PUSH(&reading->last_sample, 0);
    place.stack_frame = stacks_function(reading->stacks, profile, place.function);
    ARRAY_PUSH(&reading->places, place);
}

static struct profile_position position_of(struct profile *profile,
                                           const struct named_frame *frame) {
    return frame->symbol.name
               ? (struct profile_position){frame->address, profile_string(profile, frame->file),
                                           frame->line}
               : (struct profile_position){0};
}

static void name_places(struct reading *reading, struct perf_frame address, int32_t pid) {
    struct profile *profile = reading->profile;
    struct named_frame frame = frame_symbols_code(&reading->symbols, pid, address);
    uint32_t host = name_function(profile, &frame);
    while (frame.inlined_call) {
        struct profile_position position = position_of(profile, &frame);
        struct inlined_function inlined = frame_leave_inlined(&frame);
        char *name = inlined_name(inlined.name, NULL);
        struct profile_function function = {profile_string(profile, name),
                                            profile_string(profile, inlined.file),
                                            profile->functions.items[host].object};
        free(name);
        add_place(reading, (struct place){profile_add_function(profile, function), position,
                                          .is_inlined = true});
    }
    add_place(reading, (struct place){host, position_of(profile, &frame),
                                      .is_stub = frame.symbol.name &&
                                                 symbols_name_is_stub(frame.symbol.name)});
}

/* A mapping may be shared after a fork, while the names of JIT code belong to one process. */
static uint32_t find_place(struct reading *reading, const struct perf_frame *frame, int32_t pid) {
    uint32_t mapping = map_intern(&reading->mapping_index, (uintptr_t)frame->mapping, (uint32_t)pid,
                                  (uint32_t)reading->mapping_index.count);
    uint32_t index =
        map_intern(&reading->place_index, mapping, frame->address, (uint32_t)reading->places.count);
    if (index == reading->places.count)
        name_places(reading, *frame, pid);
    return index;
}

static uint32_t find_part(struct reading *reading, const struct perf_sample *sample) {
    struct profile *profile = reading->profile;
    uint32_t command = profile_string(profile, sample->process_name);
    uint32_t index = map_intern(&reading->part_index,
                                (uint64_t)(uint32_t)sample->pid << 32 | (uint32_t)sample->tid,
                                command, (uint32_t)profile->parts.count);
    if (index == profile->parts.count)
        *profile_add_part(profile) =
            (struct profile_part){.pid = sample->pid, .tid = sample->tid, .command = command};
    profile->parts.items[index]->name = profile_string(profile, sample->thread_name);
    return index;
}

static void add_sum(struct reading *reading, struct sum sum) {
    uint32_t index =
        map_intern(&reading->sum_index, (uint64_t)sum.part << 32 | sum.event,
                   (uint64_t)sum.place << 32 | sum.callee, (uint32_t)reading->sums.count);
    if (index == reading->sums.count)
        ARRAY_PUSH(&reading->sums, sum);
    else
        reading->sums.items[index].weight += sum.weight;
}

static bool add_sample(void *context, const struct perf_sample *sample) {
    struct reading *reading = context;
    struct stacks *stacks = reading->stacks;
    int event = reading->events[sample->event];
    if (event < 0)
        return true;
    reading->overflowed =
        __builtin_add_overflow(reading->totals[event], sample->period, &reading->totals[event]);
    reading->sample_count++;
    uint32_t part = find_part(reading, sample), caller = OUTERMOST_FRAME;
    uint32_t node = stacks_child(
        stacks, STACKS_ROOT, stacks_thread(stacks, sample->thread_name, sample->pid, sample->tid));
    for (size_t i = sample->frame_count; i--;) {
        uint32_t innermost = find_place(reading, &sample->frames[i], sample->pid), end = innermost;
        while (reading->places.items[end++].is_inlined)
            continue;
        for (uint32_t index = end; index-- > innermost; caller = index) {
            const struct place *place = &reading->places.items[index];
            uint64_t *last_sample = &reading->last_sample.items[place->function];
            bool is_outermost = *last_sample != reading->sample_count;
            *last_sample = reading->sample_count;
            add_sum(reading, (struct sum){part, (uint32_t)event, caller, place->function,
                                          is_outermost ? sample->period : 0});
            if (!place->is_stub || !stacks->skips_stubs)
                node = stacks_child(stacks, node, place->stack_frame);
        }
    }
    add_sum(reading, (struct sum){part, (uint32_t)event, caller, SELF_COST, sample->period});
    stacks_add_weight(stacks, reading->stack_events[sample->event], node, sample->period);
    return !reading->overflowed;
}

/* A stack that was cut short starts at a function that has callers in other samples. It gets a
 * made-up caller there, so that the calls into it still add up to its inclusive cost. */
static void write_sums(struct reading *reading) {
    struct profile *profile = reading->profile;
    bool *has_caller = memory_allocate(profile->functions.count + 1, sizeof *has_caller);
    ARRAY_EACH (const struct sum, sum, &reading->sums) {
        if (sum->callee != SELF_COST && sum->place != OUTERMOST_FRAME)
            has_caller[sum->callee] = true;
    }
    ARRAY_EACH (const struct sum, sum, &reading->sums) {
        struct profile_part *part = profile->parts.items[sum->part];
        struct place place = {0};
        if (sum->place != OUTERMOST_FRAME)
            place = reading->places.items[sum->place];
        else if (has_caller[sum->callee])
            place.function = profile_add_function(
                profile,
                (struct profile_function){.name = profile_string(profile, "(unknown caller)")});
        else
            continue;
        uint64_t values[PROFILE_MAX_EVENTS] = {0};
        values[sum->event] = sum->weight;
        struct profile_call call = {
            .site = place.position, .caller = place.function, .callee = sum->callee};
        if (sum->callee == SELF_COST)
            profile_add_cost(profile, part, place.function, place.position, values);
        else
            profile_add_call(profile, part, call, values);
    }
    free(has_caller);
}

/* "cycles:u" becomes "cycles", and every name becomes one word, as a callgrind file needs. */
static bool add_event(struct reading *reading, size_t index, const char *recorded_name) {
    char *name = memory_copy_string(*recorded_name ? recorded_name : "samples");
    size_t length = strlen(name);
    if (length > 2 && strcmp(name + length - 2, ":u") == 0)
        name[length - 2] = 0;
    for (char *at = name; (at = strpbrk(at, " \t:="));)
        *at = '.';
    reading->events[index] = profile_add_event(reading->profile, name, NULL);
    reading->stack_events[index] = stacks_event(reading->stacks, name);
    free(name);
    return reading->events[index] >= 0;
}

static const char *add_events(struct reading *reading, const struct perf_data *data) {
    for (size_t i = 0; i < data->event_count; i++) {
        const struct perf_event *event = &data->events[i];
        if (event->attr.type == PERF_TYPE_SOFTWARE && event->attr.config == PERF_COUNT_SW_DUMMY)
            reading->events[i] = -1;
        else if (!add_event(reading, i, event->name))
            return "it has too many events";
    }
    return reading->profile->event_count ? NULL : "it has no events";
}

static void remark_on_object(void *remarks, const char *path, const char *problem) {
    remarks_add(remarks, memory_format("%s %s, so its functions have no names", path, problem));
}

static void free_reading(struct reading *reading) {
    frame_symbols_free(&reading->symbols);
    ARRAY_FREE(&reading->places);
    ARRAY_FREE(&reading->sums);
    ARRAY_FREE(&reading->last_sample);
    struct map *maps[] = {&reading->mapping_index, &reading->place_index, &reading->sum_index,
                          &reading->part_index};
    for (size_t i = 0; i < LENGTH_OF(maps); i++)
        map_free(maps[i]);
    free(reading->events);
    free(reading->stack_events);
}

const char *samples_read(const struct perf_data *data, struct profile *profile,
                         struct stacks *stacks, struct remarks *remarks) {
    struct reading reading = {
        .profile = profile,
        .stacks = stacks,
        .symbols.lender = stacks->lender,
        .symbols.reads_inlined = !stacks->hides_inlined,
        .events = memory_allocate(data->event_count + 1, sizeof *reading.events),
        .stack_events = memory_allocate(data->event_count + 1, sizeof *reading.stack_events),
    };
    profile->creator = profile_string(profile, "perf.data");
    profile->command = profile_string(profile, data->command);
    profile->has_addresses = profile->has_lines = profile->outermost_calls = true;
    if (!stacks->hides_inlined)
        profile_set_note(profile, PROFILE_NOTE_INLINED, INLINED_NOTE);
    if (*data->cpu)
        profile_set_note(profile, PROFILE_NOTE_CPU, data->cpu);
    const char *problem = add_events(&reading, data);
    if (!problem) {
        perf_data_each_sample(data, add_sample, &reading);
        write_sums(&reading);
        ARRAY_EACH (char *const, warning, &data->warnings.texts)
            remarks_add(remarks, memory_copy_string(*warning));
        frame_symbols_each_problem(&reading.symbols, remark_on_object, remarks);
        problem = reading.overflowed ? "its periods add up to more than 64 bits" : NULL;
    }
    free_reading(&reading);
    return problem;
}
