/* Recognises the two kinds of switch that the stack pointer alone does not explain. Go moves a
 * goroutine's stack, even while it is suspended. C++20's coroutines have no stacks at all. */
#pragma once

#include "tools/sim/sim.h"

struct goroutine {
    uint64_t name; /* the address of its descriptor; 0 if the jump is to no goroutine */
    bool is_at_start;
};

/* The goroutine that a jump which has loaded the stack pointer goes to. */
struct goroutine coroutines_find_goroutine(const struct sim_thread *self, struct vm_place site);

/* Whether a jump is the "symmetric transfer" by which a C++ coroutine suspends itself and resumes
 * another. It looks like a tail call, but the first coroutine has stopped running. */
bool coroutines_is_transfer(const struct sim_thread *self, const struct vm_transfer *transfer);
