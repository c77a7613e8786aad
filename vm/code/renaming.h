/* Makes a range of a JIT's code count as new code, even where its bytes are the same.
 *
 * A check on entry notices only the blocks that differ, and functions have much in common. Besides,
 * the edge for a call has the function's number built in. So each checked block lists its callers.
 *
 * Everything needs the vm's lock. */
#pragma once

#include "vm/code/block.h"

/* An edge that makes a call has been emitted. */
void renaming_note_call(struct vm_block *from, struct vm_block *to);
bool renaming_has_translations(uint64_t start, uint64_t end);
/* Has the range translated afresh, and the calls into it linked afresh. It may flush the cache. */
void renaming_forget(uint64_t start, uint64_t end);
