/* What a record holds about the regions that a program has named. */
#pragma once

#include "reports/events.h"

#include <stdint.h>

enum { RECORD_MAX_REGIONS = 1024, RECORD_REGION_NAME_SIZE = 128 };

struct record_region {
    char name[RECORD_REGION_NAME_SIZE];
    uint32_t triggers; /* the runtime's: what entering and leaving it sets off */
    /* Of all threads, added as each leaves the region. Cycles are in ticks. */
    uint64_t entries, costs[PROFILE_EVENT_COUNT];
};
