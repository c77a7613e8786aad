/* Keeps apart the functions that a JIT puts at one address, one after another.
 *
 * A JIT names each function in a perf map or a jitdump file before it runs it. The runtime listens
 * to those writes. A function that overlaps an earlier one becomes a module of its own, so that its
 * blocks and calls get counters of their own. The report reads the other names from the files. */
#pragma once

#include "tools/sim/sim.h"

/* After each system call. */
void jit_listen(struct vm_thread *thread, const struct isa_call *call, long result);

enum jit_source { JIT_PERF_MAP = 1, JIT_DUMP };

struct jit_entry {
    uint64_t start, size;
    const char *name;
    enum jit_source source;
    bool is_batched; /* it was written with others, so it may have waited in a buffer */
};

/* With the vm's lock. */
void jit_functions_add(const struct jit_entry *entry);
/* This needs no lock, and so may be wrong while another thread names a function. */
bool jit_function_starts_at(uint64_t address);
