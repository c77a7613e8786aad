/* What the boundary with the kernel needs from the emitter. */
#pragma once

#include "isa/isa.h"

/* Where to continue generated code that has faulted, with its registers as they are. It returns
 * from isa_run with ISA_EXIT_FAULT. */
const uint8_t *arm_fault_exit(void);
