/* The vendors' own codes for events, as perf_event_open takes them with PERF_TYPE_RAW. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The name of the event (reports/named_event.h) that a code means on that vendor's CPUs, or NULL
 * if the simulator has nothing like it. The vendor is spelled as in /proc/cpuinfo; "" is the
 * host's. */
const char *raw_event_name(const char *vendor, uint64_t config);

/* The code behind one of the vendor's own names, such as inst_retired.any. libpfm knows those; it
 * is loaded only now, since its tables would slow every start. False if either is not found. */
bool raw_event_code(const char *vendor, const char *name, uint64_t *config);
