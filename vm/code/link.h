/* Joins blocks, so that control passes between them without leaving generated code. */
#pragma once

#include "vm/code/block.h"
#include "vm/linux/thread.h"

/* Where a generated call comes back to. */
struct landing {
    struct isa_jump jump;
    uint8_t *call; /* for isa_aim_call */
    uint64_t address;
    unsigned variant;
};

/* Finds or translates a block. Returns NULL if there is no code, with thread->fault saying why.
 * Afterwards, blocks found earlier may be gone. */
struct vm_block *link_find(struct vm_thread *thread, uint64_t address, unsigned variant);
/* The same for the target of an exit just taken, which is linked to it if it can be. */
struct vm_block *link_exit(struct vm_thread *thread, uint32_t exit,
                           const struct vm_transfer *transfer, unsigned variant);

/* Has the conditional branch that ends the block at this address linked afresh. */
void link_undo_branch(struct vm_thread *thread, uint64_t address);
/* With the vm's lock, for layout.c and tree.c. Each emits `to` if that is still to be done. */

bool link_is_allowed(const struct vm_transfer *transfer, const struct vm_block *to);
/* Whether a jump goes backwards or to another VM_POLL_SPAN. Code that counts must poll there. */
bool link_may_close_loop(const struct vm_block *from, const struct vm_block *to);
/* For a call, returns its landing. */
struct landing *link_block(struct vm_block *from, unsigned exit, const struct vm_transfer *transfer,
                           struct vm_block *to);
void link_landing(struct landing *landing, struct vm_block *to);
void link_prologue(struct vm_block *to, uint32_t function);
