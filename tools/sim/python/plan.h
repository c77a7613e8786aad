/* The functions of the interpreter whose entry calls a hook. */
#pragma once

#include "vm/code/block.h"

enum entry { ENTRY_NONE, ENTRY_GLUE, ENTRY_EVALUATION, ENTRY_UNSEEN_EVALUATION, ENTRY_FREE_CODE };

enum entry plan_entry_of(const struct vm_block *block);
