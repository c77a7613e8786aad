/* Under a pinned CPU, xsave and xrstor handle only the register state that it advertises. The host
 * has more, which would not fit the area that the guest has made room for. */
#pragma once

#include "isa/isa.h"

#include <Zydis/Zydis.h>

bool clipped_state_concerns(const ZydisDecodedInstruction *instruction);

/* Emits the instruction, with its address in r9. Destroys the flags, and keeps rax in r10 while it
 * runs. */
uint8_t *emit_with_clipped_state(uint8_t *p, const struct isa_instruction *instruction);
