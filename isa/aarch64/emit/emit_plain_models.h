/* The probes for Valgrind's models, which isa/valgrind_view.h describes. */
#pragma once

#include "isa/aarch64/emit/emitter.h"

/* Emits the probes that come before this instruction, and returns the first of the next one's. */
const struct plain_probe *emit_plain_probes(struct emitter *e, const struct plain_probe *probe,
                                            const struct isa_instruction *instruction,
                                            unsigned index);

void probe_plain_fetch(struct isa_code *code, const struct stamped_cache *cache, uint64_t address,
                       unsigned size, uint32_t site);
void probe_plain_direction(struct isa_code *code, uint64_t branch_address, bool taken,
                           uint32_t site);
void probe_plain_target(struct isa_code *code, uint64_t branch_address, uint64_t target,
                        uint32_t site);
