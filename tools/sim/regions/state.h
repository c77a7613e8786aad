/* What a thread keeps about the parts of the program that are being measured. */
#pragma once

#include "reports/events.h"

#include <stdbool.h>
#include <stdint.h>

enum { MAX_OPEN_TRIGGERS = 256, MAX_OPEN_REGIONS = 64 };

struct thread_regions {
    uint8_t variant; /* one that does not count, or 0; it changes only between blocks */
    bool needs_care; /* the variant is not 0, or may have to change */
    bool is_paused;  /* collection is toggled off */
    unsigned trigger_count, region_count;

    struct open_trigger {
        uint32_t function; /* index in the record */
        bool has_fired;
    } triggers[MAX_OPEN_TRIGGERS];

    struct open_region {
        uint32_t index;
        uint64_t start[PROFILE_EVENT_COUNT];
    } regions[MAX_OPEN_REGIONS];
};
