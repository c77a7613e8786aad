/* perf's named events, and how each is composed from what simprof measures.
 *
 * The measured quantities are the simulator's events (events.h) followed by a few that the real
 * machine supplies. A named event is the sum of some of them. */
#pragma once

#include "reports/events.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The quantities that the real machine supplies. Their numbers continue those of enum event, and
 * times are in nanoseconds. */
enum quantity {
    QUANTITY_CPU_TIME = EVENT_COUNT,
    QUANTITY_MINOR_FAULTS,
    QUANTITY_MAJOR_FAULTS,
    QUANTITY_CONTEXT_SWITCHES,
    QUANTITY_MIGRATIONS,
    QUANTITY_USER_TIME,
    QUANTITY_SYSTEM_TIME,
    QUANTITY_ELAPSED,
    QUANTITY_COUNT,
};

#define QUANTITY_BIT(quantity) (UINT64_C(1) << (quantity))
#define QUANTITIES_SIMULATED (QUANTITY_BIT(EVENT_COUNT) - 1)
#define QUANTITIES_MIX (QUANTITIES_SIMULATED & ~(QUANTITY_BIT(RUNNING_EVENT_COUNT) - 1))

struct quantities {
    uint64_t of[QUANTITY_COUNT]; /* cycles are whole ones */
};

enum named_event_kind {
    NAMED_SIMULATED,
    NAMED_SHARE,       /* cycles, in the proportion that its parts have among the timed cycles */
    NAMED_REAL,        /* measured on the host, and so with the simulator's own work in it */
    NAMED_UNSUPPORTED, /* perf knows the name, but nothing here stands for it */
};

/* The type of an event that perf_event_open has no generic code for. */
#define NAMED_NO_TYPE UINT32_MAX

struct named_event {
    const char *name, *alias; /* alias may be NULL */
    uint32_t type;            /* as in struct perf_event_attr */
    uint64_t config;
    enum named_event_kind kind;
    uint64_t parts; /* QUANTITY_BITs */
    const char *meaning;
};

/* All named events, in the order of `simprof list`. An entry without a name ends the table. */
extern const struct named_event named_events[];

/* Takes a name or an alias in either case, every spelling of perf's cache events, and the names
 * that profiles use, such as D1mr. Returns NULL for anything else. */
const struct named_event *named_event_find(const char *name);
const struct named_event *named_event_by_code(uint32_t type, uint64_t config);

/* Returns the supported name that is closest to a mistyped one. */
const char *named_event_nearest(const char *name);

uint64_t named_event_value(const struct named_event *named, const struct quantities *quantities);

/* Returns a bit for each quantity that named_event_value reads. */
uint64_t named_event_needs(const struct named_event *named);

/* Returns the cheapest model that measures all of these quantities. */
enum model quantities_model(uint64_t bits);

void quantities_add(struct quantities *sum, const struct quantities *more);

/* Returns what was added since `earlier`; a quantity that seems to have shrunk gives 0. */
struct quantities quantities_since(const struct quantities *now, const struct quantities *earlier);
