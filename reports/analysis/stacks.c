/* Builds the tree of sampled stacks, and writes it as folded stacks. See stacks.h. */
#include "reports/analysis/stacks.h"

#include "reports/analysis/metric.h"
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

uint32_t stacks_child(struct stacks *stacks, uint32_t parent, uint32_t name, uint32_t object) {
    uint32_t index = map_intern(&stacks->node_index, parent, (uint64_t)name << 32 | object,
                                (uint32_t)stacks->nodes.count);
    if (index == stacks->nodes.count)
        ARRAY_PUSH(&stacks->nodes, (struct stack_node){parent, name, object});
    return index;
}

void stacks_add_weight(struct stacks *stacks, uint32_t event, uint32_t node, uint64_t weight) {
    struct stack_event *sampled = &stacks->events.items[event];
    while (sampled->weights.count <= node)
        ARRAY_PUSH(&sampled->weights, 0);
    sampled->weights.items[node] = cost_add(sampled->weights.items[node], weight);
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
    const struct stack_event *sampled = &stacks->events.items[event];
    ARRAY(uint32_t) names = {0};
    for (uint32_t leaf = 0; leaf < sampled->weights.count; leaf++) {
        if (!sampled->weights.items[leaf])
            continue;
        for (uint32_t node = leaf; node != STACKS_ROOT; node = stacks->nodes.items[node].parent)
            ARRAY_PUSH(&names, stacks->nodes.items[node].name);
        while (names.count) {
            write_frame(string_pool_text(&stacks->strings, names.items[--names.count]), out);
            putc(names.count ? ';' : ' ', out);
        }
        fprintf(out, "%" PRIu64 "\n", sampled->weights.items[leaf]);
    }
    ARRAY_FREE(&names);
}

void stacks_free(struct stacks *stacks) {
    ARRAY_EACH (struct stack_event, event, &stacks->events)
        ARRAY_FREE(&event->weights);
    ARRAY_FREE(&stacks->events);
    ARRAY_FREE(&stacks->nodes);
    map_free(&stacks->node_index);
    string_pool_free(&stacks->strings);
}
