/* Pairs a named event with the real counter for it, and with the simulated quantities that add up
 * to what that counter counts on this vendor's CPUs. */
#pragma once

#include "isa/host/pmu.h"
#include "reports/named_event.h"
#include "tools/host/measure.h"

struct real_event {
    bool has_code; /* whether there is anything to ask the kernel for */
    struct counter_event code;
    struct named_event composed; /* for named_event_value */
    bool less_faults;
    const char *difference; /* from the usual meaning of the name, as a clause; or NULL */
};

struct real_event real_event_of(const struct named_event *named, const struct host_pmu *pmu);

/* Returns 0, or a negative errno if this host can't count the event. */
int real_event_probe(const struct real_event *real);

static inline struct measurement real_event_measurement(const struct real_event *real) {
    return (struct measurement){.event = real->code, .less_faults = real->less_faults};
}
