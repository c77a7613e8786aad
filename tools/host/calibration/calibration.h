/* Calibration measures the host's CPU by timing small loops, called probes. It needs no hardware
 * counters. */
#pragma once

#include "tools/model/cpu_model.h"

#include <stdbool.h>

/* Overwrites the fields that timing reveals, so start from the nearest known core. Returns false,
 * with errno set, if there is too little memory. */
bool calibrate(struct cpu_model *cpu, void (*progress)(unsigned percent));
