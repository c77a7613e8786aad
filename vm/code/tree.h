/* Trees of hot blocks, for code that only counts.
 *
 * A tree has one entry, its root. Every other block in it is a private copy with one predecessor,
 * so the place where execution leaves the tree says which blocks have run. That is a route. The
 * blocks themselves count nothing. The edge that leaves the tree adds the whole route to the
 * totals, and raises the route's one counter, which simprof later shares out among the blocks.
 *
 * A route can go through a call and its return. Such an inlined call has no frame, and its cost is
 * a constant of the route. If execution leaves the tree before the return, the frame is pushed
 * then. So outside a tree everything is as if each block had counted itself.
 *
 * layout.c decides the shape of a tree. The functions exist only if ISA_HAS_TREES. Unless noted,
 * they need the vm's lock. */
#pragma once

#include "vm/code/block.h"
#include "vm/linux/thread.h"

/* No route has more, and so no more can run between two polls within a tree. */
enum { TREE_MOST_INSTRUCTIONS = 192, TREE_MOST_INDIRECT_BRANCHES = 4 };

/* What has run and has not been counted yet. */
struct route {
    uint32_t counter; /* from the tool; 0 for none */
    uint32_t second_increment;
    uint64_t first_increment;
    const struct inlined_call *call; /* the innermost that is open */
};

struct inlined_call {
    struct isa_inlined_call frame;
    struct route before; /* as the function was entered */
};

struct tree_node {
    struct vm_block *root;
    struct route before, including; /* the block itself */
    struct route after; /* what its edges owe, once an inlined return has passed its check */
    /* It is counted on entry, with all before it. So nothing is owed once it has begun. */
    bool is_counted_early;
    bool has_polled, owes_poll; /* on the way from the root, an edge would have */
    uint8_t indirect_count;     /* from the root on, as is the next */
    uint16_t instruction_count;
};

static inline bool tree_has(const struct vm_block *block) {
    return ISA_HAS_TREES && block->is_in_tree;
}

/* What must be counted if execution leaves the tree in or after this block. NULL for nothing. */
static inline const struct route *tree_owed(const struct vm_block *block) {
    return tree_has(block) && !block->node->is_counted_early ? &block->node->including : NULL;
}

static inline const struct inlined_call *tree_open_call(const struct vm_block *block) {
    return tree_owed(block) ? tree_owed(block)->call : NULL;
}

/* Whether a translation of this block's code could be in a tree. */
bool tree_may_hold(const struct vm_block *block);
/* Whether this transfer needs nothing of an edge that a tree would leave out, and calls no
 * function that is among the `open` inlined calls. */
bool tree_may_follow(const struct vm_transfer *transfer, const struct vm_block *to,
                     const struct inlined_call *open);

/* These take the block that translate_again has begun. `is_last` says that it will have no copies
 * after it. */
void tree_make_root(struct vm_block *block, bool is_last);
/* Emits the edge and the copy too. */
void tree_add_copy(struct vm_block *from, unsigned exit, const struct vm_transfer *transfer,
                   struct vm_block *copy, bool is_last);

/* The two parts of an edge out of a tree. The second comes after any check of the target. */
void tree_begin_exit(struct isa_edge *edge, const struct vm_block *from);
void tree_count_exit(struct isa_edge *edge, const struct vm_block *from);

/* Does the same for a thread that has come to the dispatcher. This needs no lock. */
void tree_count(struct vm_thread *thread, const struct route *route);
