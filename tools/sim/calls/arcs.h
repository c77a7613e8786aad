/* Numbers the functions and arcs of the call graph. Lookups take no lock. */
#pragma once

#include "tools/sim/sim.h"

/* Where a call's counters are in a bank. */
struct arc_offsets {
    uint32_t arc, function;
};

/* Prefetches for a search that is about to come. */
void arcs_expect(uint64_t site, uint64_t function);
struct arc_offsets arcs_find(struct vm_place site, struct vm_place function);
void arcs_snapshot(struct snapshot *snapshot, uint32_t function_count);
/* Whether the call went to a place inside its function, and not to the start. */
bool arcs_enters_midway(const struct bank_frame *frame);
