/* Re-encodes an instruction so that its memory operand is just [base]. */
#pragma once

#include "isa/isa.h"

/* The base is rsi, or one of r9, r10 and r11. Returns the cursor after the instruction. */
uint8_t *readdress(uint8_t *p, const struct isa_instruction *instruction, unsigned base);
/* Copies an instruction whose operand is relative to rip, and adjusts its displacement, which needs
 * no register. Returns NULL if the operand is out of reach. */
uint8_t *readdress_in_place(uint8_t *p, const struct isa_instruction *instruction);
