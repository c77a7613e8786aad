/* What a thread keeps about the guest's stack that it is running on; see switching.h. */
#pragma once

#include "vm/code/block.h"

/* A stack's open calls, in saved form; see saved_stacks.h. */
struct saved_stack {
    struct saved_frame *top; /* NULL if there are none */
    uint64_t stack_pointer;  /* of the top frame; the others follow from it */
    bool lacks_callers;      /* it was first seen in the middle of a function */
};

struct thread_stacks {
    /* The calls under the live frames. They were open when the stack last resumed. */
    struct saved_stack rest;
    struct saved_frame *held;    /* the thread's reference to those: the top frame at that time */
    uint64_t name;               /* of a goroutine, and otherwise 0 */
    struct vm_place interrupted; /* by the latest signal */
    bool has_closed_calls; /* some were closed early, so a return without a frame is expected */

    /* A call that was made on another stack, while a copy of its callers is on offer. */
    struct offer {
        struct bank_frame *call; /* NULL if there is none */
        struct vm_place site;
        uint64_t key;
        const struct saved_frame *copy;
    } offer;
};
