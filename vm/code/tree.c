/* Keeps track of what each route through a tree owes, and emits the edges within a tree and the
 * counting on the way out. Runs outside generated code. */
#include "vm/code/tree.h"

#include "vm/code/cache.h"
#include "vm/code/indirect.h"
#include "vm/code/link.h"
#include "vm/code/publish.h"
#include "vm/code/translate.h"
#include "vm/tool.h"

#if ISA_HAS_TREES

bool tree_may_hold(const struct vm_block *block) {
    return block->counts && !block->checked && !block->switches_stack && !block->binds_lazily &&
           !block->has_called_jit && tool_counts_routes(block);
}

bool tree_may_follow(const struct vm_transfer *transfer, const struct vm_block *to,
                     const struct inlined_call *open) {
    if (!tree_may_hold(to) || !link_is_allowed(transfer, to) || vm_may_be_tail_call(transfer, to))
        return false;
    struct vm_edge_plan plan;
    tool_plan_edge(transfer, to, &plan);
    for (; open && plan.function; open = open->before.call)
        if (open->frame.function == plan.function)
            return false;
    return !plan.counter && !plan.meter.starts && !plan.meter.stops &&
           !(vm_is_call(transfer) && plan.meter.entry_site);
}

static struct route after_block(struct route route, const struct vm_block *block) {
    const struct isa_block_plan *plan = &cache.draft.plan;
    route.counter = plan->counter ? tool_route_after_block(route.counter, block->id) : 0;
    route.first_increment += plan->first_increment;
    route.second_increment += plan->second_increment;
    return route;
}

static struct route after_call(struct route route, const struct vm_transfer *transfer,
                               const struct vm_block *to) {
    struct vm_edge_plan plan;
    tool_plan_edge(transfer, to, &plan);
    struct inlined_call *call = vm_allocate(sizeof *call);
    *call = (struct inlined_call){
        {plan.arc, plan.function, transfer->next, route.call ? route.call->frame.depth + 1 : 0},
        route};
    route.call = call;
    return route;
}

static struct route after_return(struct route route) {
    const struct inlined_call *call = route.call;
    RUNTIME_CHECK(call);
    if (call->frame.arc)
        route.counter = tool_route_after_call(
            route.counter, call->frame.arc, route.first_increment - call->before.first_increment,
            route.second_increment - call->before.second_increment);
    route.call = call->before.call;
    return route;
}

/* Adds the increments that lie between the innermost open call and this point. */
static void emit_frames_and_increments(struct isa_edge *edge, const struct route *route,
                                       unsigned variant) {
    struct route done = {0};
    if (route->call) {
        done = route->call->before;
        emit_frames_and_increments(edge, &done, variant);
        struct landing *landing = vm_allocate(sizeof *landing);
        *landing =
            (struct landing){.address = route->call->frame.return_address, .variant = variant};
        landing->jump = isa_emit_late_frame(edge, &route->call->frame,
                                            cache_exit_number(landing, EXIT_LANDING));
    }
    isa_emit_increments(edge, route->first_increment - done.first_increment,
                        route->second_increment - done.second_increment);
}

static void emit_counts(struct isa_edge *edge, const struct route *route, unsigned variant) {
    if (route->counter)
        isa_emit_count(edge, route->counter);
    emit_frames_and_increments(edge, route, variant);
}

void tree_begin_exit(struct isa_edge *edge, const struct vm_block *from) {
    isa_emit_release(edge, &from->code);
    if (from->ending == ISA_END_RETURN)
        isa_emit_inlined_return(edge, &tree_open_call(from)->frame, from->code.exits[0].stub);
}

void tree_count_exit(struct isa_edge *edge, const struct vm_block *from) {
    if (tree_owed(from))
        emit_counts(edge, &from->node->after, from->variant);
}

/* A block that no copy follows is counted on entry, so that its edges need not do that. */
static void plan_member(struct vm_block *block, struct tree_node node, bool is_last) {
    struct isa_block_plan *plan = &cache.draft.plan;
    RUNTIME_CHECK(cache.draft.block == block && !block->checked && !block->tool_data);
    node.is_counted_early = is_last || block->ending == ISA_END_INDIRECT_JUMP ||
                            block->ending > ISA_END_RETURN ||
                            (block->ending == ISA_END_RETURN && !node.before.call) ||
                            !isa_can_count_late(&cache.draft.decoded, plan);
    plan->tree = (struct isa_tree_plan){
        .is_member = true,
        .is_copy = block->is_copy,
        .is_counted_apart = block->is_copy || !node.is_counted_early,
        .returns_inline = block->ending == ISA_END_RETURN && !node.is_counted_early};
    node.including = after_block(node.before, block);
    node.after = node.is_counted_early       ? (struct route){0}
                 : plan->tree.returns_inline ? after_return(node.including)
                                             : node.including;
    /* A root that counts itself does so in its route too, as those counters lie close together. */
    plan->counter = node.including.counter;
    node.instruction_count += block->count;
    node.indirect_count += plan->second_increment != 0;
    node.owes_poll |= plan->second_increment != 0;
    block->is_in_tree = true;
    block->node = memcpy(vm_allocate(sizeof node), &node, sizeof node);
}

void tree_make_root(struct vm_block *block, bool is_last) {
    plan_member(block, (struct tree_node){.root = block, .has_polled = block->polls}, is_last);
}

static struct tree_node node_after(const struct vm_block *from, const struct vm_transfer *transfer,
                                   const struct vm_block *to) {
    struct tree_node node = *from->node;
    node.before = vm_is_call(transfer) ? after_call(node.after, transfer, to) : node.after;
    node.owes_poll |= transfer->ending >= ISA_END_CALL || link_may_close_loop(from, to);
    return node;
}

/* If the function is open, the block's exit is taken after all, and is linked as an ordinary call.
 * `otherwise` is the jump of an indirect call's check, whose chain then gets that edge. */
static void emit_inlined_call(struct isa_edge *edge, struct vm_block *from,
                              const struct inlined_call *call, const uint8_t *otherwise) {
    struct isa_jump *exit = &from->code.exits[EXIT_TARGET];
    uint8_t *refusal =
        isa_emit_inlined_call(edge, &call->frame, otherwise ? otherwise : exit->stub);
    if (refusal && !otherwise) {
        exit->at = refusal;
        from->code.exit_flags = edge->flags;
    }
}

/* The poll comes first, as the copy has not been counted if that stops the thread. */
static void emit_early_counts(struct isa_edge *edge, struct vm_block *copy) {
    if (copy->ending == ISA_END_INDIRECT_JUMP && !copy->node->has_polled) {
        isa_emit_poll(edge, cache_exit_number(copy, EXIT_POLL));
        copy->node->has_polled = true;
    }
    emit_counts(edge, &copy->node->including, copy->variant);
}

void tree_add_copy(struct vm_block *from, unsigned exit, const struct vm_transfer *transfer,
                   struct vm_block *copy, bool is_last) {
    RUNTIME_CHECK(cache.is_laying_out && tree_has(from) && !from->site);
    struct isa_code before = cache.code;
    struct isa_block_plan *plan = &cache.draft.plan;
    copy->is_copy = true;
    copy->polls = plan->polls = false;
    plan_member(copy, node_after(from, transfer, copy), is_last);
    /* An edge without code leaves the flags and the stolen registers where they are. */
    bool is_empty = from->ending <= ISA_END_BRANCH && !copy->node->is_counted_early;
    plan->tree.held = is_empty ? from->code.held : 0;
    isa_plan_entry(&cache.draft.decoded, plan, is_empty ? from->code.exit_flags : ISA_FLAGS_SAVED,
                   &copy->code);

    bool is_indirect = isa_is_indirect(from->ending);
    if (!publish_fall_through(&from->code, exit, is_indirect) && !is_indirect)
        publish_and_patch(from->code.exits[exit].at, cache.code.hot);
    from->linked |= 1U << exit;
    struct isa_edge edge = isa_begin_edge(&cache.code, from->code.exit_flags, &copy->code);
    if (!is_empty)
        tree_begin_exit(&edge, from);
    uint8_t *otherwise = NULL;
    if (is_indirect) {
        const uint8_t *check = cache.code.hot;
        otherwise = isa_emit_target_check(&edge, copy->address, from->code.exits[0].stub);
        indirect_add_edge(from, copy->address, cache.code.hot, check, otherwise);
        isa_emit_flags_again(&edge, &from->code);
    }
    if (vm_is_call(transfer))
        emit_inlined_call(&edge, from, copy->node->before.call, otherwise);
    if (copy->node->is_counted_early)
        emit_early_counts(&edge, copy);
    if (!is_empty)
        isa_emit_arrival(&edge);
    translate_finish(copy);
    cache_check_emitted(before);
}

static void add_frames_and_increments(struct vm_thread *thread, const struct route *route) {
    struct route done = {0};
    if (route->call) {
        const struct isa_inlined_call *frame = &route->call->frame;
        done = route->call->before;
        add_frames_and_increments(thread, &done);
        tool_open_call(thread, frame, thread->cpu.inlined_at[frame->depth]);
    }
    thread->cpu.totals[0] += route->first_increment - done.first_increment;
    thread->cpu.totals[1] += route->second_increment - done.second_increment;
}

void tree_count(struct vm_thread *thread, const struct route *route) {
    if (route->counter)
        tool_count_route(thread, route->counter);
    add_frames_and_increments(thread, route);
}

#endif
