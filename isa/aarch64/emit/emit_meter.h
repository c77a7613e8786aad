/* The parts of a block that isa/meter.h asks for. */
#pragma once

#include "isa/aarch64/emit/emitter.h"

void probe_watched_store(struct emitter *e, const struct isa_instruction *instruction,
                         unsigned index);
void probe_metered_return(struct emitter *e);
