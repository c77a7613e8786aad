/* The vendors' own codes and names for events. perf_event_open takes a code with PERF_TYPE_RAW.
 *
 * Each function returns the name of a simulated event (reports/named_event.h), or NULL if the
 * simulator has nothing like it. A CPU without a vendor is the host's. They may load libpfm, which
 * is not linked, since its tables would slow every start. */
#pragma once

#include "isa/host/identity.h"

/* Whether perf may know the cores' PMU by this name, as it does in cpu/event=0x11/. */
bool raw_event_is_pmu(const char *name);

const char *raw_event_with_code(const struct cpu_identity *cpu, uint64_t config);

/* For a name such as inst_retired.any. *is_known tells whether libpfm has heard of it. */
const char *raw_event_with_name(const struct cpu_identity *cpu, const char *name, bool *is_known);
