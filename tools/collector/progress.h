/* The line that shows a long run's counters on a terminal. */
#pragma once

#include "tools/collector/collector.h"

struct progress {
    struct collector *collector;
    uint64_t ended_instructions, shown_instructions;
    unsigned ticks;
    bool is_shown;
    unsigned short rows; /* of the terminal while its last one is reserved, or 0 */
};

/* Does nothing unless stderr is a terminal. The struct must outlive the run. */
void progress_attach(struct progress *progress, struct collector *collector);
