/* Estimates how often each way through the code is taken, from how often its blocks have run. A
 * flow is such a number of executions, times FLOW_UNIT. All of this needs the vm's lock. */
#pragma once

#include "vm/code/block.h"
#include "vm/linux/thread.h"

enum { FLOW_UNIT = 256 };

/* Whose counts are used. */
struct flow_source {
    struct vm_thread *thread;
    unsigned variant;
};

/* The translation that runs now, if it can be linked to. */
struct vm_block *flow_block_at(const struct flow_source *source, uint64_t address);
/* The translation of the same code whose links show where it has gone. */
struct vm_block *flow_witness(struct vm_block *block);

/* How often the code has run in all, and how often in blocks that no tree has taken over. */
uint64_t flow_heat(const struct flow_source *source, const struct vm_block *block);
uint64_t flow_heat_left(const struct flow_source *source, const struct vm_block *block);

/* These take a witness. The last gives the part of its flow that leaves by an exit, and for an
 * indirect branch, to one of its targets. */
unsigned flow_likelier_exit(const struct flow_source *source, const struct vm_block *block);
uint64_t flow_likeliest_target(const struct flow_source *source, const struct vm_block *block);
uint64_t flow_through_exit(const struct flow_source *source, const struct vm_block *block,
                           unsigned exit, uint64_t flow);

/* The limits of a search for the routes that a tree could hold. */
struct flow_bounds {
    uint64_t least_flow;
    unsigned instructions, calls; /* the latter, one inside another */
};

/* The part of the flow into this block that reaches its function's return by such routes. */
uint64_t flow_that_returns(const struct flow_source *source, struct vm_block *block, uint64_t flow,
                           struct flow_bounds bounds);
