/* Sampled call stacks, as a tree whose paths from the root are stacks. A zeroed tree is empty. */
#pragma once

#include "reports/profile.h"

#include <stdio.h>

#define STACKS_ROOT UINT32_MAX

/* A parent comes before its children. The frames under the root are the threads' names. */
struct stack_node {
    uint32_t parent;
    uint32_t name, object; /* strings */
};

struct stack_event {
    uint32_t name;
    ARRAY(uint64_t) weights; /* of the samples that end at each node; later nodes have none */
};

struct stacks {
    struct string_pool strings;
    ARRAY(struct stack_node) nodes;
    ARRAY(struct stack_event) events;
    struct map node_index;
    bool skips_stubs;   /* a PLT stub's samples go to its caller */
    bool hides_inlined; /* inlined functions get no frames of their own */
};

/* Each of these finds an item, or adds it if it is new, and returns its index. */
uint32_t stacks_event(struct stacks *stacks, const char *name);
uint32_t stacks_child(struct stacks *stacks, uint32_t parent, uint32_t name, uint32_t object);

void stacks_add_weight(struct stacks *stacks, uint32_t event, uint32_t node, uint64_t weight);

/* Writes a line for each stack, "outer;inner WEIGHT", as FlameGraph and speedscope read them. */
void stacks_write_folded(const struct stacks *stacks, uint32_t event, FILE *out);

void stacks_free(struct stacks *stacks);
