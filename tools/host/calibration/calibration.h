/* Calibration measures the host's CPU by timing small loops, called probes. It needs no hardware
 * counters. */
#pragma once

#include "tools/model/cpu_model.h"

#include <stdbool.h>

/* From this sharing_factor up, the core's other thread is taken to be busy. */
#define BUSY_SHARING_FACTOR 1.2

enum { MOST_DOUBTS = 32 };

/* The keys whose readings were set aside. */
struct doubts {
    unsigned count;
    const char *keys[MOST_DOUBTS];
};

/* Overwrites the fields that timing reveals, so start from the nearest known core. `whole_l3` is
 * the size that the CPU reports. Returns NULL, or why there is no result. */
const char *calibrate(struct cpu_model *cpu, uint32_t whole_l3, void (*progress)(unsigned percent),
                      struct doubts *doubts);
