/* Recognises instructions such as xor of a register with itself, whose result does not depend on
 * their operands. Both the runtime and the simprof command include this. */
#pragma once

#include <Zydis/Zydis.h>
#include <stdbool.h>

static inline bool is_zeroing_idiom(const ZydisDecodedInstruction *instruction,
                                    const ZydisDecodedOperand *operands) {
    switch (instruction->mnemonic) {
    case ZYDIS_MNEMONIC_XOR:
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_PXOR:
    case ZYDIS_MNEMONIC_XORPS:
    case ZYDIS_MNEMONIC_XORPD:
    case ZYDIS_MNEMONIC_VPXOR:
    case ZYDIS_MNEMONIC_VPXORD:
    case ZYDIS_MNEMONIC_VPXORQ:
    case ZYDIS_MNEMONIC_VXORPS:
    case ZYDIS_MNEMONIC_VXORPD:
    case ZYDIS_MNEMONIC_PCMPEQD:
    case ZYDIS_MNEMONIC_VPCMPEQD: {
        const ZydisDecodedOperand *last = &operands[instruction->operand_count_visible - 1];
        return last->type == ZYDIS_OPERAND_TYPE_REGISTER && last->size >= 32 &&
               last[-1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
               last[-1].reg.value == last->reg.value;
    }
    default:
        return false;
    }
}
