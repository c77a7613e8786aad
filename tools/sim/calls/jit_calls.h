/* Recognises the jumps by which a JIT's functions are called. */
#pragma once

#include "tools/sim/sim.h"

/* How a jump that has been found to be a call joins the call stack. */
struct jit_call {
    bool is_tail_call; /* to the top frame; otherwise it needs a frame of its own */
    struct vm_place site;
    uint64_t return_address;
};

/* Also ends the calls that the guest has abandoned. */
struct jit_call jit_calls_prepare(struct sim_thread *self, const struct vm_transfer *transfer);
