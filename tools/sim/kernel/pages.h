/* Remembers which pages the guest has touched, so that only a first touch is watched for a fault.
 *
 * The threads of a process share the table without a lock. A lost update costs one needless watch,
 * or one fault that is found late. Runs on the probe stack and in the dispatcher. */
#pragma once

#include "tools/sim/sim.h"

enum page_flag {
    PAGE_READ = 1 << 0, /* a write sets this too */
    PAGE_WRITTEN = 1 << 1,
    PAGE_OF_FILE = 1 << 2,
    PAGE_COPIES_ON_WRITE = 1 << 3, /* its first write faults even after a read */
};

/* Adds flags to a page, and returns those that it had before. */
unsigned pages_mark(uint64_t address, unsigned flags);
void pages_mark_range(uint64_t start, uint64_t size, unsigned flags);

/* Makes the pages of a range untouched again, and returns how many had been touched. */
uint64_t pages_forget(struct sim_thread *self, uint64_t start, uint64_t size);
/* Makes every page untouched again. Those that were written now copy on write. */
void pages_after_fork(struct sim_thread *self);
