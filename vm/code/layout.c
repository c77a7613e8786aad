/* Each hot block starts a hot path, which goes on along the likelier way out until it meets one
 * that has been placed. Whatever is not on a hot path is linked when it is next taken, as usual.
 * Where it can, a path starts as the root of a tree and goes on in copies, while enough executions
 * would take them. Other threads keep to the old code until the new is whole. */
#include "vm/code/layout.h"

#include "vm/code/cache.h"
#include "vm/code/flow.h"
#include "vm/code/indirect.h"
#include "vm/code/link.h"
#include "vm/code/publish.h"
#include "vm/code/translate.h"
#include "vm/code/tree.h"
#include "vm/tool.h"

#include <sys/mman.h>

enum {
    HOT = 4096,       /* executions that pay for a translation */
    VERY_HOT = 16,    /* times that; such blocks are placed first */
    FIRST_WAIT = 512, /* polls in hot code that has not been laid out; each costs about a block */
    FINAL_PATIENCE = 16, /* times that, for code that counts nothing and is never moved again */
    WAIT_PER_BLOCK = 4,  /* that the last layout placed; the next may place them all again */
    LAYOUT_NUMBERS = 15,
};

/* A block is copied into a tree if the copy would have had at least these fractions of HOT, of the
 * root's executions, and of those of the block itself. The last keeps loops from being peeled. */
enum { COPY_PER_HOT = 4, COPY_PER_ROOT = 32, COPY_PER_BLOCK = 32 };
/* A loop is unrolled until its route has so many instructions. */
enum { LONGEST_UNROLLED = 32 };

struct placed {
    struct vm_block *old, *block;
    struct landing *landing; /* if it ends in a call that has been linked */
    uint64_t callee;
    uint64_t flow, least_flow; /* in a tree: its own, and that for which a copy is made */
    struct placed *next;
};

struct layout {
    struct flow_source source;
    unsigned number;
    uint64_t coldest; /* that is placed at all */
    struct placed *first, **end;
    uint32_t count;
};

bool layout_is_stressed;
/* For each variant. These are also used without the lock. */
static _Atomic uint64_t polls_seen[VM_VARIANTS], polls_to_wait[VM_VARIANTS];
static uint32_t layout_count;

void layout_snapshot(struct snapshot *snapshot) {
    SNAPSHOT_VALUE(snapshot, layout_count);
    for (unsigned variant = 0; variant < VM_VARIANTS; variant++) {
        uint64_t *polls = (uint64_t *)&polls_to_wait[variant];
        SNAPSHOT_VALUE(snapshot, *polls);
    }
}

static uint64_t coldest_heat(void) {
    return layout_is_stressed ? 1 : HOT;
}

static uint64_t wait_in_polls(unsigned variant, bool is_final) {
    return greater(polls_to_wait[variant],
                   layout_is_stressed ? 4 : FIRST_WAIT * (is_final ? FINAL_PATIENCE : 1));
}

static struct vm_block *current(const struct layout *layout, uint64_t address) {
    return flow_block_at(&layout->source, address);
}

/* A tree is costly to make, and so is made only once. */
static bool is_due(const struct layout *layout, const struct vm_block *block, uint64_t heat) {
    return block && !block->traced && block->layout != layout->number && !block->code.is_fixed &&
           !block->is_copy && (!tree_has(block) || layout_is_stressed) &&
           flow_heat_left(&layout->source, block) >= heat;
}

static struct placed *add_placed(struct layout *layout, struct placed added) {
    struct placed *placed = memcpy(vm_allocate(sizeof added), &added, sizeof added);
    *layout->end = placed;
    layout->end = &placed->next;
    layout->count++;
    return placed;
}

static struct vm_block *begin_again(const struct layout *layout, struct vm_block *old,
                                    enum isa_flags incoming) {
    return cache_has_room() ? translate_again(layout->source.thread, old, incoming, layout->number)
                            : NULL;
}

/* The block must be emitted next. Returns NULL if it cannot be translated. */
static struct placed *place(struct layout *layout, struct vm_block *old, enum isa_flags incoming) {
    struct vm_block *block = begin_again(layout, old, incoming);
    if (!block)
        return NULL;
    if (ISA_HAS_TREES && tree_may_hold(block))
        tree_make_root(block, indirect_has_table(old));
    uint64_t flow = flow_heat_left(&layout->source, old) * FLOW_UNIT;
    return add_placed(
        layout, (struct placed){.old = old,
                                .block = block,
                                .flow = flow,
                                .least_flow = greater(flow / COPY_PER_ROOT,
                                                      layout->coldest * FLOW_UNIT / COPY_PER_HOT)});
}

static bool is_worth_inlining(const struct layout *layout, const struct placed *from,
                              struct vm_block *callee, uint64_t flow) {
    const struct inlined_call *outer = tree_open_call(from->block);
    unsigned depth = outer ? outer->frame.depth + 1 : 0;
    struct flow_bounds bounds = {from->least_flow,
                                 TREE_MOST_INSTRUCTIONS - from->block->node->instruction_count,
                                 ISA_MAX_INLINED_DEPTH - depth - 1};
    return depth < ISA_MAX_INLINED_DEPTH &&
           2 * flow_that_returns(&layout->source, callee, flow, bounds) > flow;
}

static bool is_worth_copying(const struct layout *layout, const struct placed *from,
                             const struct vm_transfer *transfer, struct vm_block *to,
                             uint64_t flow) {
    const struct tree_node *node = from->block->node;
    const struct inlined_call *call = tree_open_call(from->block);
    if (flow < from->least_flow || node->instruction_count + to->count > TREE_MOST_INSTRUCTIONS ||
        node->indirect_count == TREE_MOST_INDIRECT_BRANCHES || !tree_may_follow(transfer, to, call))
        return false;
    if (vm_is_call(transfer)) /* the dispatcher cannot link an inlined return later */
        return current(layout, transfer->next) && is_worth_inlining(layout, from, to, flow);
    if (to == node->root && node->instruction_count >= LONGEST_UNROLLED)
        return false;
    return (call && (transfer->ending != ISA_END_RETURN || call->before.call)) ||
           flow * COPY_PER_BLOCK >= flow_heat(&layout->source, to) * FLOW_UNIT;
}

/* Returns NULL, having emitted nothing, if the tree is not to grow this way. */
static struct placed *place_copy(struct layout *layout, const struct placed *from, unsigned exit,
                                 const struct vm_transfer *transfer, struct vm_block *to) {
    uint64_t flow = flow_through_exit(&layout->source, from->old, exit, from->flow);
    if (!is_worth_copying(layout, from, transfer, to, flow))
        return NULL;
    struct vm_block *witness = flow_witness(to),
                    *copy = begin_again(layout, witness, ISA_FLAGS_SAVED);
    if (!copy || !tree_may_hold(copy)) {
        cache.draft.block = NULL;
        return NULL;
    }
    tree_add_copy(from->block, exit, transfer, copy, indirect_has_table(witness));
    if (!to->is_in_tree) {
        to->is_copied = true;
        to->copied_heat += flow / FLOW_UNIT;
    }
    return add_placed(
        layout, (struct placed){
                    .old = witness, .block = copy, .flow = flow, .least_flow = from->least_flow});
}

/* The hot path goes on after the return. The call is aimed at the function's new place later. */
static struct placed *follow_call(struct layout *layout, struct placed *from, unsigned exit,
                                  const struct vm_transfer *transfer, struct vm_block *callee) {
    from->landing = link_block(from->block, exit, transfer, callee);
    from->callee = callee->address;
    struct vm_block *after = current(layout, transfer->next);
    if (!is_due(layout, after, layout->coldest) || after->prologue)
        return NULL;
    struct placed *next = place(layout, after, ISA_FLAGS_SAVED);
    if (next)
        link_landing(from->landing, next->block);
    return next;
}

/* Whether the old block has gone this way, and the new one can be linked so and is not yet. */
static bool can_follow(const struct placed *from, unsigned exit,
                       const struct vm_transfer *transfer) {
    if (transfer->ending == ISA_END_RETURN)
        return tree_open_call(from->block);
    /* Only the dispatcher can tell which of a jump's targets in a JIT's code are calls. */
    return !from->old->has_called_jit && from->old->linked & ~from->block->linked & 1U << exit &&
           vm_can_be_linked(from->block, transfer);
}

/* Links an exit as the old block's was. Returns the next block of the hot path, if there is one. */
static struct placed *follow_exit(struct layout *layout, struct placed *from, unsigned exit,
                                  uint64_t computed_target) {
    struct vm_transfer transfer;
    vm_describe_transfer(&transfer, from->block, exit, computed_target);
    struct vm_block *to = current(layout, transfer.target);
    if (!to || !can_follow(from, exit, &transfer) || !link_is_allowed(&transfer, to) ||
        !cache_has_room())
        return NULL;
    struct placed *next =
        tree_has(from->block) ? place_copy(layout, from, exit, &transfer, to) : NULL;
    if (next)
        return next;
    if (vm_is_call(&transfer))
        return to->prologue ? follow_call(layout, from, exit, &transfer, to) : NULL;
    bool starts_path = to->prologue || vm_may_be_tail_call(&transfer, to); /* after a prologue */
    if (!is_due(layout, to, layout->coldest) ||
        (starts_path && transfer.ending == ISA_END_RETURN)) {
        link_block(from->block, exit, &transfer, to);
        return NULL;
    }
    next = starts_path
               ? NULL
               : place(layout, to,
                       tree_owed(from->block) ? ISA_FLAGS_SAVED : from->block->code.exit_flags);
    if (next)
        link_block(from->block, exit, &transfer, next->block);
    return next;
}

static bool is_unchanged(const struct placed *placed) {
    return placed->block->id == placed->old->id && placed->block->target == placed->old->target;
}

static void follow_hot_path(struct layout *layout, struct placed *from) {
    while (from && is_unchanged(from) && !indirect_copy_table(from->block, from->old)) {
        const struct inlined_call *call = tree_open_call(from->block);
        from = follow_exit(layout, from, flow_likelier_exit(&layout->source, from->old),
                           call && from->block->ending == ISA_END_RETURN
                               ? call->frame.return_address
                               : flow_likeliest_target(&layout->source, from->old));
    }
}

static bool is_hot_exit(const struct layout *layout, const struct placed *from, unsigned exit,
                        uint64_t heat) {
    const struct vm_block *block = from->block;
    if (tree_has(block))
        return flow_through_exit(&layout->source, from->old, exit, from->flow) * COPY_PER_HOT >=
               heat * FLOW_UNIT;
    return is_due(layout, current(layout, exit ? block->target : block->address + block->size),
                  heat);
}

/* Starts a hot path at the less likely exit of each branch, so that this edge too falls into its
 * target. */
static void follow_side_exits(struct layout *layout, struct placed *first, uint64_t heat) {
    for (struct placed *from = first; from; from = from->next) {
        const struct vm_block *block = from->block;
        for (unsigned exit = 0; exit < 2 && block->ending == ISA_END_BRANCH; exit++)
            if (!(block->linked & 1U << exit) && is_unchanged(from) &&
                is_hot_exit(layout, from, exit, heat))
                follow_hot_path(layout, follow_exit(layout, from, exit, 0));
    }
}

static void start_hot_path(struct layout *layout, struct vm_block *old, uint64_t heat) {
    struct placed *first = place(layout, old, old->code.entry_flags);
    if (!first)
        return;
    if (old->prologue)
        link_prologue(first->block, old->function);
    else
        translate_finish(first->block);
    follow_hot_path(layout, first);
    follow_side_exits(layout, first, heat);
}

static void send_on(const struct vm_block *old, const struct vm_block *block) {
    RUNTIME_CHECK(old->address == block->address && block->code.entry);
    const uint8_t *code = cache.code.hot;
    struct isa_edge edge = isa_begin_edge(&cache.code, old->code.entry_flags, &block->code);
    isa_emit_arrival(&edge);
    if (code == cache.code.hot)
        code = block->code.entry;
    else
        isa_emit_jump(&cache.code, block->code.entry);
    publish_and_patch(old->code.entry, code);
}

/* Returns false if that took more room than there was. */
static bool switch_over(const struct layout *layout) {
    for (const struct placed *placed = layout->first; placed; placed = placed->next) {
        const struct vm_block *callee = placed->landing ? current(layout, placed->callee) : NULL;
        if (callee && callee->prologue)
            isa_aim_call(placed->landing->call, callee->prologue);
    }
    for (const struct placed *placed = layout->first; placed; placed = placed->next) {
        if (placed->block->is_copy)
            continue;
        if (!cache_has_room())
            return false;
        const struct vm_block *original = cache_original(placed->old);
        send_on(placed->old, placed->block);
        if (original && !original->diverted)
            send_on(original, placed->block);
    }
    return true;
}

static void lay_out(struct vm_thread *thread, unsigned variant, uint64_t waited) {
    RUNTIME_CHECK(vm_holds_lock());
    RUNTIME_CHECK(!cache.is_laying_out);
    struct layout layout = {.source = {thread, variant},
                            .number = layout_count++ % LAYOUT_NUMBERS + 1,
                            .coldest = coldest_heat()};
    layout.end = &layout.first;
    uint32_t count = 0, all = cache_block_count();
    struct vm_block **hot = system_reserve(all * sizeof(void *), PROT_READ | PROT_WRITE);
    if (!hot)
        return;
    tool_sum_route_heat(thread);
    for (uint32_t i = 0; i < all; i++) {
        struct vm_block *block = cache_block(i);
        if (block->variant == variant && is_due(&layout, block, layout.coldest))
            hot[count++] = block;
    }

    __atomic_store_n(&cache.is_laying_out, true, __ATOMIC_SEQ_CST);
    for (uint64_t heat = layout.coldest * VERY_HOT; heat >= layout.coldest; heat /= VERY_HOT) {
        follow_side_exits(&layout, layout.first, heat);
        for (uint32_t i = 0; i < count; i++)
            if (is_due(&layout, hot[i], heat) && hot[i] == current(&layout, hot[i]->address))
                start_hot_path(&layout, hot[i], heat);
    }
    if (!switch_over(&layout))
        cache_flush(thread); /* or a replaced block would miss a change to its source */
    publish_code();
    __atomic_store_n(&cache.is_laying_out, false, __ATOMIC_RELEASE);
    system_release(hot, all * sizeof(void *));
    polls_to_wait[variant] =
        greater(waited + waited / 4, layout.count * (layout_is_stressed ? 1 : WAIT_PER_BLOCK));
}

struct vm_block *layout_note_poll(struct vm_thread *thread, struct vm_block *block) {
    bool is_final = !block->counts;
    unsigned variant = block->variant;
    if (block->traced || (block->layout && !layout_is_stressed) ||
        tool_block_heat(thread, block) < coldest_heat() ||
        ++polls_seen[variant] < wait_in_polls(variant, is_final))
        return block;
    vm_lock(thread);
    if (polls_seen[variant] >= wait_in_polls(variant, is_final) && cache_block_count())
        lay_out(thread, variant, wait_in_polls(variant, is_final));
    polls_seen[variant] = 0;
    vm_unlock();
    return NULL;
}
