/* Sorts x86-64 instructions into the classes that CPU files price. */
#pragma once

#include "isa/timing.h"

#include <Zydis/Zydis.h>
#include <stdbool.h>

/* The class of the work that an instruction does, apart from its loads and stores. */
enum timing_class timing_class_of(const ZydisDecodedInstruction *instruction,
                                  const ZydisDecodedOperand *operands, bool uses_vectors);
