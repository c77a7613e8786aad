/* What the guest is told about the processor. */
#pragma once

#include "isa/isa.h"

/* Answers an mrs of a register that describes the processor. Returns false if the kernel would
 * raise SIGILL. */
bool features_read_register(uint32_t word, uint64_t *value);
bool features_have_random_numbers(void);

/* The bits of PSTATE that the runtime never changes, and that a return from a signal must keep:
 * whether stores may be bypassed (SSBS), and whether timing is independent of data (DIT). */
uint64_t features_lasting_state(void);
