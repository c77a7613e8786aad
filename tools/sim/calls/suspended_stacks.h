/* The frames of coroutines that are not running, kept so that they go on being charged when they
 * do. It is a cache: a coroutine that has been pushed out resumes without its callers. */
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

/* By the stack pointer of the innermost frame. */
static inline struct suspended_stack *suspended_stack_at(struct suspended_stacks *suspended,
                                                         uint64_t stack_pointer) {
    return &suspended->stacks[stack_pointer * GOLDEN_RATIO_64 >> (64 - SUSPENDED_STACK_BITS)];
}
