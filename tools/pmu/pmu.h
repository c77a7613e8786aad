/* The virtual PMU: the collector's stand-in for the kernel's perf_event subsystem.
 *
 * It serves a guest's own perf_event_open (tools/protocol/pmu.h), `stat -p` and `record -p`
 * from another terminal, and the run's own sampling. It costs nothing until one of them asks. */
#pragma once

#include "reports/perf_data/perf_record.h"
#include "tools/collector/collector.h"
#include "tools/pmu/tasks.h"

struct pmu;

/* Gives a run its virtual PMU, which lasts as long as the collector. Call it before adding other
 * observers, so that the PMU has brought its counters up to date when they are called. */
struct pmu *pmu_attach(struct collector *collector, const struct guest_options *guest);

/* Follows these quantities for every task. Call it before the run starts. */
struct tasks *pmu_follow_tasks(struct pmu *pmu, uint64_t quantities);

/* Takes one of the kernel's records. It is called with NULL after each batch, when nothing that is
 * older than the batch before it can come any more. */
typedef void pmu_sink(void *context, const struct perf_bytes *record);

/* Samples an event in every task, from the first instruction. Call it before the run starts.
 * Returns 0, or a negative errno as perf_event_open would. */
int pmu_sample(struct pmu *pmu, const struct named_event *event, const struct perf_event_attr *attr,
               uint64_t id, pmu_sink *sink, void *context);

/* Whether samples can be taken of an event. */
bool pmu_can_sample(const struct named_event *event);

/* The simulated clock. */
uint64_t pmu_cycles_per_second(const struct guest_options *guest);

/* The event that a raw code means on the CPU that the guest sees, or NULL. */
const struct named_event *pmu_raw_event(const struct guest_options *guest, uint64_t config);
