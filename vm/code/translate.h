/* Makes a block from guest code, in two steps so that the edge that leads to it can be emitted in
 * between and fall into it. Needs the vm's lock, and room in the cache. */
#pragma once

#include "vm/code/block.h"
#include "vm/linux/thread.h"

/* Returns a block that is ready, or one that translate_finish must complete, which has no entry
 * yet. Returns NULL if there is no code there, with the reason in thread->fault. */
struct vm_block *translate_begin(struct vm_thread *thread, uint64_t address, unsigned variant,
                                 enum isa_flags incoming);
/* The same, for a block that is to be replaced by a hot one. */
struct vm_block *translate_again(struct vm_thread *thread, struct vm_block *old,
                                 enum isa_flags incoming, unsigned layout);
void translate_finish(struct vm_block *block);
