/* The frames of coroutines that are not running. They are saved so that their calls go on being
 * charged when the coroutine resumes. This is a cache: a coroutine whose entry has been evicted
 * resumes without its callers. Used in the dispatcher. */
#pragma once

#include "isa/hash.h"

#include <stdint.h>

enum { SUSPENDED_STACK_BITS = 10, SUSPENDED_DEPTH = 128 };

struct suspended_stacks {
    struct suspended_stack {
        uint32_t depth;
        struct suspended_frame {
            uint64_t stack_pointer, return_address;
            uint32_t arc, function;
        } frames[SUSPENDED_DEPTH]; /* the innermost first */
    } stacks[1 << SUSPENDED_STACK_BITS];
};

/* Finds a stack's entry from the stack pointer of its innermost frame. */
static inline struct suspended_stack *suspended_stack_at(struct suspended_stacks *suspended,
                                                         uint64_t stack_pointer) {
    return &suspended->stacks[stack_pointer * GOLDEN_RATIO_64 >> (64 - SUSPENDED_STACK_BITS)];
}
