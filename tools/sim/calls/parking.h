/* The frames of coroutines that are not running, kept so that they go on being charged when they
 * do. It is a cache: a coroutine that has been pushed out resumes without its callers. */
#pragma once

#include <stdint.h>

enum { PARKING_BITS = 10, PARKED_DEPTH = 128 };

struct parking {
    struct parked_stack {
        uint32_t depth;
        struct parked_frame {
            uint64_t stack_pointer, return_address;
            uint32_t arc, function;
        } frames[PARKED_DEPTH]; /* the innermost first */
    } stacks[1 << PARKING_BITS];
};

/* By the stack pointer of the innermost frame. */
static inline struct parked_stack *parking_place(struct parking *parking, uint64_t stack_pointer) {
    return &parking->stacks[stack_pointer * UINT64_C(0x9e3779b97f4a7c15) >> (64 - PARKING_BITS)];
}
