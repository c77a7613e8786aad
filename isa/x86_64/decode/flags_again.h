/* An indirect branch compares its target, and so would have to save the flags first, though few
 * targets read them. Where the registers still say what the flags were, they are instead worked out
 * again on the paths that need them. */
#pragma once

#include "isa/isa.h"

/* Returns the instruction that set the flags which the block ends with, or NULL if they cannot be
 * recomputed from the registers. */
const struct isa_instruction *find_flags_source(const struct isa_block *block);
/* Emits code that sets the flags as that instruction did, and leaves the registers as they are. */
uint8_t *emit_flags_again(uint8_t *p, const struct isa_instruction *source);
