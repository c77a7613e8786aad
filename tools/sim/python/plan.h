/* The functions of the interpreter whose entry calls a hook. */
#pragma once

#include "vm/code/block.h"

enum entry {
    ENTRY_NONE,
    ENTRY_GLUE,
    ENTRY_EVALUATION,
    ENTRY_HANDLER,           /* the first of an evaluation, in the tail-call interpreter */
    ENTRY_UNSEEN_EVALUATION, /* while instrumentation is off */
    ENTRY_FREE_CODE,
};

enum entry plan_entry_of(const struct vm_block *block);
