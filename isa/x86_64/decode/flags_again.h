/* An indirect branch compares its target, and so would have to save the flags first, though few
 * targets read them. Where the registers still say what the flags were, they are instead worked out
 * again on the paths that need them. */
#pragma once

#include "isa/isa.h"

/* The instruction that set the flags which the block ends with, if they can be had again. */
const struct isa_instruction *find_flags_source(const struct isa_block *block);
/* Sets them as it did, and leaves the registers as they are. */
uint8_t *emit_flags_again(uint8_t *p, const struct isa_instruction *source);
