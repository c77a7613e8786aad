/* See flow.h. Only blocks are counted, so every figure for an edge is a guess. A wrong one costs
 * only time. */
#include "vm/code/flow.h"

#include "vm/code/cache.h"
#include "vm/code/indirect.h"
#include "vm/code/tree.h"
#include "vm/tool.h"

enum { SHARE_UNIT = 1024, USUAL_CALLEE = 24 /* instructions */ };

struct vm_block *flow_block_at(const struct flow_source *source, uint64_t address) {
    struct vm_block *block = cache_find(address, source->variant);
    return block && !block->diverted && !block->traced ? block : NULL;
}

struct vm_block *flow_witness(struct vm_block *block) {
    struct vm_block *original = cache_original(block);
    return tree_has(block) && !original->diverted && original->id == block->id ? original : block;
}

/* A block's own count is below zero if a fault has cut short an execution that a route counted. */
static uint64_t own_heat(const struct flow_source *source, const struct vm_block *block) {
    int64_t heat = (int64_t)tool_block_heat(source->thread, block);
    return heat < 0 ? 0 : heat;
}

uint64_t flow_heat(const struct flow_source *source, const struct vm_block *block) {
    return own_heat(source, block) + (block->counts ? tool_route_heat(block) : 0);
}

uint64_t flow_heat_left(const struct flow_source *source, const struct vm_block *block) {
    uint64_t heat = own_heat(source, block);
    return block->is_copied ? heat - lesser(heat, block->copied_heat) : heat;
}

static uint64_t heat_at(const struct flow_source *source, uint64_t address) {
    const struct vm_block *block = flow_block_at(source, address);
    return block ? flow_heat(source, block) : 0;
}

/* A successor may also be entered from elsewhere, so the colder one's count is the better estimate
 * of its edge. If that says nothing, a backward branch is taken more often than not. */
static uint64_t share_taken(const struct flow_source *source, const struct vm_block *block) {
    if (block->ending != ISA_END_BRANCH || block->linked != 3)
        return block->linked >> 1 ? SHARE_UNIT : 0;
    uint64_t heat = flow_heat(source, block), taken = heat_at(source, block->target),
             not_taken = heat_at(source, block->address + block->size);
    if (lesser(taken, not_taken) >= heat)
        return SHARE_UNIT / 2 + (block->target <= block->address);
    uint64_t colder = lesser(taken, not_taken) * SHARE_UNIT / heat;
    return taken < not_taken ? colder : SHARE_UNIT - colder;
}

unsigned flow_likelier_exit(const struct flow_source *source, const struct vm_block *block) {
    return share_taken(source, block) > SHARE_UNIT / 2;
}

uint64_t flow_likeliest_target(const struct flow_source *source, const struct vm_block *block) {
    uint64_t targets[LONGEST_CHAIN], best = 0;
    for (unsigned i = indirect_chained_targets(block, targets); i--;)
        best = !best || heat_at(source, targets[i]) >= heat_at(source, best) ? targets[i] : best;
    return best;
}

uint64_t flow_through_exit(const struct flow_source *source, const struct vm_block *block,
                           unsigned exit, uint64_t flow) {
    uint64_t targets[LONGEST_CHAIN];
    if (isa_is_indirect(block->ending))
        return flow / greater(indirect_chained_targets(block, targets), 1);
    uint64_t taken = share_taken(source, block);
    return flow * (exit ? taken : SHARE_UNIT - taken) / SHARE_UNIT;
}

static uint64_t returns_through_exit(const struct flow_source *source, const struct vm_block *block,
                                     unsigned exit, uint64_t flow, struct flow_bounds bounds) {
    struct vm_transfer transfer;
    vm_describe_transfer(&transfer, block, exit, flow_likeliest_target(source, block));
    struct vm_block *to = flow_block_at(source, transfer.target);
    if (!ISA_HAS_TREES || !to || !tree_may_follow(&transfer, to, NULL))
        return 0;
    flow = flow_through_exit(source, block, exit, flow);
    if (!vm_is_call(&transfer))
        return flow_that_returns(source, to, flow, bounds);
    struct vm_block *after = flow_block_at(source, transfer.next);
    if (!after || !bounds.calls || bounds.instructions < USUAL_CALLEE)
        return 0;
    flow = flow_that_returns(
        source, to, flow,
        (struct flow_bounds){bounds.least_flow, bounds.instructions, bounds.calls - 1});
    bounds.instructions -= USUAL_CALLEE;
    return flow_that_returns(source, after, flow, bounds);
}

uint64_t flow_that_returns(const struct flow_source *source, struct vm_block *block, uint64_t flow,
                           struct flow_bounds bounds) {
    block = flow_witness(block);
    if (flow < bounds.least_flow || block->count > bounds.instructions)
        return 0;
    if (block->ending == ISA_END_RETURN)
        return flow;
    if (block->ending == ISA_END_INDIRECT_JUMP || indirect_has_table(block))
        return 0;
    bounds.instructions -= block->count;
    uint64_t returned = 0;
    for (unsigned exit = 0; exit < 2; exit++)
        if (block->linked & 1U << exit)
            returned += returns_through_exit(source, block, exit, flow, bounds);
    return returned;
}
