/* Limits xsave and xrstor to the register state of the pinned CPU, by masking eax around them; see
 * clipped_state.h. Runs during translation, under the vm's lock. */
#include "isa/x86_64/kernel/clipped_state.h"

#include "isa/x86_64/emit/assemble.h"
#include "isa/x86_64/emit/readdress.h"
#include "isa/x86_64/kernel/host_features.h"

bool clipped_state_concerns(const ZydisDecodedInstruction *instruction) {
    switch (instruction->mnemonic) {
    case ZYDIS_MNEMONIC_XSAVE:
    case ZYDIS_MNEMONIC_XSAVE64:
    case ZYDIS_MNEMONIC_XSAVEC:
    case ZYDIS_MNEMONIC_XSAVEC64:
    case ZYDIS_MNEMONIC_XSAVEOPT:
    case ZYDIS_MNEMONIC_XSAVEOPT64:
    case ZYDIS_MNEMONIC_XRSTOR:
    case ZYDIS_MNEMONIC_XRSTOR64:
        return pinned_state().features;
    default:
        return false;
    }
}

/* The mask's upper half, in edx, names no state that Linux enables. */
uint8_t *emit_with_clipped_state(uint8_t *p, const struct isa_instruction *instruction) {
    p = move(p, X86_R10, X86_RAX);
    p = with_constant(p, DWORD, AND, X86_RAX, (int32_t)pinned_state().features);
    return move(readdress(p, instruction, X86_R9), X86_RAX, X86_R10);
}
