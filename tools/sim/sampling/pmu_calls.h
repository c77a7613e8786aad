/* The guest's end of the virtual PMU: passes perf_event_open, and the calls on its descriptors, to
 * the collector (protocol/pmu.h), and tells it of threads that start and end. */
#pragma once

#include "tools/protocol/pmu.h"
#include "tools/sim/sim.h"

/* Run by the creator, before the clone. */
void pmu_note_creator(struct sim_thread *child);

/* Reports something about the thread, if the collector wants to know, and waits for it to be heard.
 * May run on the probe stack. Returns 0 or a negative errno. */
long pmu_tell(const struct sim_thread *self, enum pmu_operation operation);

/* Returns whether it has answered the call. */
bool pmu_syscall(struct sim_thread *self, const struct isa_call *call, long *result);
void pmu_after_syscall(const struct isa_call *call, long result);
