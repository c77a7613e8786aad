/* The flow graphs of a profile's functions: the instructions that ran, and how often each led to
 * each other. A profile counts only instructions, so a branch's edges are known within bounds,
 * which the counts of its neighbours usually make exact. */
#pragma once

#include "isa/host/disassembly.h"
#include "tools/cli/code_file.h"

struct flow_edge {
    struct flow_node *to; /* NULL if there is no such edge, or it leaves the function */
    uint64_t least, most;
};

struct flow_node {
    uint64_t address;
    const struct code_file *code;
    uint64_t executions;
    uint64_t spins; /* the executions that were found to be spin-waiting */
    enum disassembly_kind kind;
    const struct profile_call *call; /* the most frequent from here, or NULL */
    struct flow_edge edges[2];       /* to the next instruction, and to the target */
    uint32_t path_number;            /* for path.c */
};

/* A function's nodes, in order of address. It has none if its code cannot be read. */
struct flow {
    ARRAY(struct flow_node) nodes;
    bool has_spins;
};

/* The graphs of one part of a profile, which must be normalised and count instructions. Start with
 * the first three set and the rest zero. */
struct flows {
    const struct profile *profile;
    const struct profile_part *part;
    size_t instructions_event;
    int time_event, wait_event; /* -1 if the profile has none */

    struct map by_function, by_object;
    ARRAY(struct flow *) all;
    ARRAY(struct code_file *) files;
    uint32_t path_count;
};

/* Builds a function's graph when it is first asked for. */
struct flow *flows_get(struct flows *flows, uint32_t function);
/* Returns the graph only if it has been built, and otherwise NULL. */
const struct flow *flows_built(const struct flows *flows, uint32_t function);
void flows_free(struct flows *flows);

/* Returns NULL if no instruction ran there. */
struct flow_node *flow_node_at(const struct flow *flow, uint64_t address);

/* The counts of a thread that was killed, or interrupted by a signal, need not add up. */
static inline uint64_t flow_less(uint64_t amount, uint64_t part) {
    return amount > part ? amount - part : 0;
}

/* One event of a row's costs. A blocked thread does not spin, so time is taken without waits. */
static inline uint64_t flows_cost(const struct flows *flows, uint32_t values, size_t event) {
    uint64_t cost = profile_value(flows->profile, values, event);
    uint64_t wait = (int)event == flows->time_event && flows->wait_event >= 0
                        ? profile_value(flows->profile, values, (size_t)flows->wait_event)
                        : 0;
    return cost > wait ? cost - wait : 0;
}
