/* What snapshot.c needs to know of the modules that a snapshot has code for. */
#pragma once

#include "vm/code/block.h"
#include "vm/snapshot/snapshot_file.h"

/* Modules are noted only between these two. */
void awaited_modules_start(void);
void awaited_modules_stop(void);
void awaited_modules_snapshot(struct snapshot *snapshot);

/* The rest are for saving, and need the vm's lock. */

/* Makes the list that the next process will await. */
void awaited_modules_choose(void);
/* Whether the code of those is known to be still that of their files. It needs one descriptor. */
bool awaited_modules_are_unpatched(void);
/* Adds the addresses that their loaders will ask the kernel for. */
void awaited_modules_add_zones(struct zones *zones);
/* Whether the address is in one of those. */
bool awaited_modules_hold(uint64_t address);
/* Whether the block is of one, and need not run through the dispatcher to announce it. */
bool awaited_modules_keep(const struct vm_block *block);
/* If not, its module has moved since the last snapshot, and is likely to move again. */
bool awaited_modules_will_return(const struct vm_block *block);
