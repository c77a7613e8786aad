/* Code for trees of hot blocks, which vm/code/tree.h describes. This is part of isa.h.
 *
 * An instruction set need not have it. One that does defines ISA_HAS_TREES in its arch.h. */
#pragma once

#include "isa/emit.h"

/* Whether the block can run before it has been counted. It cannot if a probe reads the totals. */
bool isa_can_count_late(const struct isa_block *block, const struct isa_block_plan *plan);

/* The rest are pieces of an edge. */

/* Puts back the registers that the block has held; see isa_translation. It must come first. */
void isa_emit_release(struct isa_edge *edge, const struct isa_translation *from);
void isa_emit_increments(struct isa_edge *edge, uint64_t first, uint32_t second);

/* A call without a frame. `depth` says how many more of those are open around it. */
struct isa_inlined_call {
    uint32_t arc, function; /* bank offsets; 0 under ISA_FRAMES_BARE */
    uint64_t return_address;
    unsigned depth;
};

/* Notes the stack pointer in thread->inlined_at. If the function has a call open already, this one
 * is not to be charged, so a jump to `otherwise` is taken instead. Returns that jump, or NULL.
 * After isa_emit_target_check, `otherwise` may be that check's own jump. */
uint8_t *isa_emit_inlined_call(struct isa_edge *edge, const struct isa_inlined_call *inlined,
                               const uint8_t *otherwise);
/* Falls through if the return that the guest has just made is that call's. */
void isa_emit_inlined_return(struct isa_edge *edge, const struct isa_inlined_call *inlined,
                             const uint8_t *otherwise);
/* Pushes the frame of a call that has not returned within its tree. Returns the jump at its
 * landing. */
struct isa_jump isa_emit_late_frame(struct isa_edge *edge, const struct isa_inlined_call *inlined,
                                    uint32_t landing_exit);

#ifndef ISA_HAS_TREES
#define ISA_HAS_TREES 0
#endif
