/* Builds the tree of sampled stacks, and writes it as folded stacks. See stacks.h. */
#include "reports/analysis/stacks.h"

#include "reports/analysis/metric.h"
#include "reports/base/check.h"
#include "reports/base/text.h"

#include <inttypes.h>
#include <string.h>

uint32_t stacks_event(struct stacks *stacks, const char *name) {
    uint32_t string = string_pool_add(&stacks->strings, name), index = 0;
    while (index < stacks->events.count && stacks->events.items[index].name != string)
        index++;
    if (index == stacks->events.count)
        ARRAY_PUSH(&stacks->events, (struct stack_event){.name = string});
    return index;
}

static uint32_t add_frame(struct stacks *stacks, const char *name, const char *file,
                          const char *object, int32_t pid, int32_t tid) {
    struct string_pool *strings = &stacks->strings;
    struct stack_frame frame = {.name = string_pool_add(strings, name), .pid = pid, .tid = tid};
    frame.file = string_pool_add(strings, file);
    frame.object = string_pool_add(strings, object);
    uint32_t place = map_intern(&stacks->place_index, (uint64_t)frame.file << 32 | frame.object,
                                (uint64_t)(uint32_t)pid << 32 | (uint32_t)tid,
                                (uint32_t)stacks->place_index.count);
    uint32_t index =
        map_intern(&stacks->frame_index, frame.name, place, (uint32_t)stacks->frames.count);
    if (index == stacks->frames.count)
        ARRAY_PUSH(&stacks->frames, frame);
    return index;
}

uint32_t stacks_function(struct stacks *stacks, const struct profile *profile, uint32_t function) {
    const struct profile_function *named = &profile->functions.items[function];
    return add_frame(stacks, profile_text(profile, named->name), profile_text(profile, named->file),
                     profile_text(profile, named->object), 0, 0);
}

uint32_t stacks_thread(struct stacks *stacks, const char *name, int32_t pid, int32_t tid) {
    return add_frame(stacks, name, "", "", pid, tid);
}

uint32_t stacks_child(struct stacks *stacks, uint32_t parent, uint32_t frame) {
    uint32_t index = map_intern(&stacks->node_index, parent, frame, (uint32_t)stacks->nodes.count);
    if (index == stacks->nodes.count)
        ARRAY_PUSH(&stacks->nodes, (struct stack_node){parent, frame});
    return index;
}

void stacks_add_weight(struct stacks *stacks, uint32_t event, uint32_t node, uint64_t weight) {
    struct stack_event *sampled = &stacks->events.items[event];
    while (sampled->weights.count <= node)
        ARRAY_PUSH(&sampled->weights, 0);
    sampled->weights.items[node] = cost_add(sampled->weights.items[node], weight);
}

static uint32_t copy_frame(struct stacks *copy, const struct stacks *stacks,
                           struct stack_frame frame, enum stack_detail detail) {
    if (detail < STACKS_THREADS)
        frame.pid = frame.tid = 0;
    if (detail < STACKS_FUNCTIONS)
        frame.file = frame.object = 0;
    const struct string_pool *strings = &stacks->strings;
    return add_frame(copy, string_pool_text(strings, frame.name),
                     string_pool_text(strings, frame.file), string_pool_text(strings, frame.object),
                     frame.pid, frame.tid);
}

struct stacks stacks_select(const struct stacks *stacks, int32_t pid, int32_t tid,
                            enum stack_detail detail) {
    const uint32_t left_out = STACKS_ROOT - 1;
    struct stacks copy = {0};
    ARRAY_EACH (const struct stack_event, event, &stacks->events)
        stacks_event(&copy, string_pool_text(&stacks->strings, event->name));
    uint32_t *copies = memory_allocate(stacks->nodes.count + 1, sizeof *copies);
    for (size_t i = 0; i < stacks->nodes.count; i++) {
        struct stack_node node = stacks->nodes.items[i];
        struct stack_frame frame = stacks->frames.items[node.frame];
        bool is_wanted = (!pid || frame.pid == pid) && (!tid || frame.tid == tid);
        uint32_t parent = node.parent != STACKS_ROOT ? copies[node.parent]
                          : is_wanted                ? STACKS_ROOT
                                                     : left_out;
        copies[i] = parent == left_out
                        ? left_out
                        : stacks_child(&copy, parent, copy_frame(&copy, stacks, frame, detail));
        for (uint32_t event = 0; parent != left_out && event < stacks->events.count; event++)
            if (i < stacks->events.items[event].weights.count)
                stacks_add_weight(&copy, event, copies[i],
                                  stacks->events.items[event].weights.items[i]);
    }
    free(copies);
    return copy;
}

/* The folded format cannot quote its separator, so a name must not contain one. */
static void write_frame(const char *name, FILE *out) {
    char *printable = text_printable(*name ? name : "???");
    for (char *at = printable; (at = strchr(at, ';'));)
        *at = ':';
    fputs(printable, out);
    free(printable);
}

void stacks_write_folded(const struct stacks *stacks, uint32_t event, FILE *out) {
    struct stacks merged = stacks_select(stacks, 0, 0, STACKS_NAMES);
    CHECK(event < merged.events.count && merged.events.items);
    const struct stack_event *sampled = &merged.events.items[event];
    ARRAY(uint32_t) names = {0};
    for (uint32_t leaf = 0; leaf < sampled->weights.count; leaf++) {
        if (!sampled->weights.items[leaf])
            continue;
        for (uint32_t node = leaf; node != STACKS_ROOT; node = merged.nodes.items[node].parent)
            ARRAY_PUSH(&names, merged.frames.items[merged.nodes.items[node].frame].name);
        while (names.count) {
            write_frame(string_pool_text(&merged.strings, names.items[--names.count]), out);
            putc(names.count ? ';' : ' ', out);
        }
        fprintf(out, "%" PRIu64 "\n", sampled->weights.items[leaf]);
    }
    ARRAY_FREE(&names);
    stacks_free(&merged);
}

void stacks_free(struct stacks *stacks) {
    ARRAY_EACH (struct stack_event, event, &stacks->events)
        ARRAY_FREE(&event->weights);
    ARRAY_FREE(&stacks->events);
    ARRAY_FREE(&stacks->nodes);
    ARRAY_FREE(&stacks->frames);
    map_free(&stacks->place_index);
    map_free(&stacks->frame_index);
    map_free(&stacks->node_index);
    string_pool_free(&stacks->strings);
}
