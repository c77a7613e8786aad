/* The text of an AVX or AVX-512 instruction, with the mnemonic and operands that objdump shows. */
#pragma once

#include <Zydis/Zydis.h>
#include <stddef.h>

void vector_text_write(const ZydisDecodedInstruction *decoded, const ZydisDecodedOperand *operands,
                       char *text, size_t size);
