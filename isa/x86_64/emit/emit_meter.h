/* The meter's probes within a block. They expect the totals in r11, and destroy r9 and r10. */
#pragma once

#include "isa/x86_64/emit/assemble.h"

/* Before a watched store. Destroys the flags unless the block is traced. */
uint8_t *probe_watched_store(uint8_t *p, struct isa_code *code, const struct isa_block_plan *plan,
                             const struct isa_instruction *instruction, unsigned index);

/* After a return has popped its address into r9, which it keeps. Destroys the flags. */
uint8_t *probe_metered_return(uint8_t *p, const struct isa_block_plan *plan);

/* From emit_edge.c. Returns the cursor, at which the real flags may be overwritten. */
uint8_t *edge_destroy_flags(struct isa_edge *edge);
