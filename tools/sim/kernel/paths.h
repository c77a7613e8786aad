/* Keeps each thread's critical path: how long the run would have lasted natively when the thread
 * reached its present point. Call these only while estimates_time(). */
#pragma once

#include "tools/sim/kernel/kernel.h"

/* Adds the cycles that the thread has run, and shows its path to the collector. */
void paths_advance(struct sim_thread *self);
/* These two may run on the probe stack. A sleep is any wait that counts as it is. */
void paths_add_kernel(struct sim_thread *self, uint64_t ns);
void paths_add_sleep(struct sim_thread *self, uint64_t ns, uint64_t now);

/* Adds the thread's work to the run's totals, if there is enough of it and anyone to read them. */
void paths_publish_work(struct sim_thread *self);
struct run_work paths_run_work(void);
