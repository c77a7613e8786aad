/* Completes a sample with its time and its stack, and hands it to the collector. */
#pragma once

#include "tools/sim/sim.h"

struct sample_place {
    uint64_t address;
    uint64_t caller; /* for a PLT stub, the branch into it, which has no frame yet; otherwise 0 */
    uint32_t module;
};

/* Waits for the collector if the ring is full. May run on the probe stack. Returns false once the
 * collector is gone. */
bool sample_ring_put(struct sim_thread *self, const struct record_sampler *order, uint64_t period,
                     struct sample_place place, const struct record_access *access);

void sample_ring_reset_in_child(void);
