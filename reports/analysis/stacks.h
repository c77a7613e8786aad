/* Sampled call stacks, as a tree whose paths from the root are stacks. A zeroed tree is empty. */
#pragma once

#include "reports/profile.h"

#include <stdio.h>

#define STACKS_ROOT UINT32_MAX

/* A function, with the three strings that identify it in a profile; or a thread, with its name. */
struct stack_frame {
    uint32_t name, file, object; /* strings */
    int32_t pid, tid;            /* of a thread; 0 once those of one name are merged */
};

/* A parent comes before its children. The frames under the root are threads. */
struct stack_node {
    uint32_t parent, frame;
};

struct stack_event {
    uint32_t name;
    ARRAY(uint64_t) weights; /* of the samples that end at each node; later nodes have none */
};

struct stacks {
    struct string_pool strings;
    ARRAY(struct stack_frame) frames;
    ARRAY(struct stack_node) nodes;
    ARRAY(struct stack_event) events;
    struct map place_index, frame_index, node_index;
    bool skips_stubs;                    /* a PLT stub's samples go to its caller */
    bool hides_inlined;                  /* inlined functions get no frames of their own */
    const struct symbols_lender *lender; /* of names for the frames, or NULL */
};

/* Each of these finds an item, or adds it if it is new, and returns its index. */
uint32_t stacks_event(struct stacks *stacks, const char *name);
uint32_t stacks_function(struct stacks *stacks, const struct profile *profile, uint32_t function);
uint32_t stacks_thread(struct stacks *stacks, const char *name, int32_t pid, int32_t tid);
uint32_t stacks_child(struct stacks *stacks, uint32_t parent, uint32_t frame);

void stacks_add_weight(struct stacks *stacks, uint32_t event, uint32_t node, uint64_t weight);

/* What tells two frames apart. Each includes the one before. */
enum stack_detail { STACKS_NAMES, STACKS_FUNCTIONS, STACKS_THREADS };

/* Returns a copy with the stacks of one process or thread; an ID of 0 stands for any. */
struct stacks stacks_select(const struct stacks *stacks, int32_t pid, int32_t tid,
                            enum stack_detail detail);

/* Writes a line for each stack, "outer;inner WEIGHT", as FlameGraph and speedscope read them. */
void stacks_write_folded(const struct stacks *stacks, uint32_t event, FILE *out);

void stacks_free(struct stacks *stacks);
