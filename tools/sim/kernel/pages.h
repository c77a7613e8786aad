/* Remembers which pages the guest has touched, so that only a first touch is watched for a fault.
 *
 * The threads of a process share the table without a lock. A lost update costs one needless watch,
 * or one fault that is found late. Runs on the probe stack and in the dispatcher. */
#pragma once

#include "tools/sim/sim.h"

enum page_touch { PAGE_KNOWN, PAGE_FIRST_READ, PAGE_FIRST_WRITE };

enum page_touch pages_touch(uint64_t address, bool is_write);

/* Makes the pages of a range untouched again, and returns how many had been touched. */
uint64_t pages_forget(struct sim_thread *self, uint64_t start, uint64_t size);
void pages_forget_all(struct sim_thread *self);
