/* What the boundary with the kernel needs from the emitter. */
#pragma once

#include "isa/isa.h"

/* Fills in the parts of a new thread that generated code owns. */
void arm_prepare_thread(struct isa_thread *thread);

/* Where to continue generated code that has faulted, with its registers as they are. It returns
 * from isa_run with ISA_EXIT_FAULT. */
const uint8_t *arm_fault_exit(void);
