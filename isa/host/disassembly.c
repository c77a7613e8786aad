/* Chooses the disassembler for an architecture, and asks Capstone for text on behalf of each. */
#include "isa/host/disassembly.h"

#include "isa/host/unwinding.h"

#include <capstone/capstone.h>
#include <elf.h>
#include <stdio.h>

const struct disassembler *disassembler_for(unsigned elf_machine) {
    return elf_machine == EM_X86_64    ? &X86_64_DISASSEMBLER
           : elf_machine == EM_AARCH64 ? &AARCH64_DISASSEMBLER
                                       : NULL;
}

const struct disassembler *disassembler_for_host(void) {
    return disassembler_for(UNWIND_MACHINE.elf_machine);
}

bool disassemble(const struct disassembler *disassembler, const uint8_t *code, size_t size,
                 uint64_t address, struct disassembly *result) {
    if (!disassembler->find_flow(code, size, address, result)) {
        snprintf(result->text, sizeof result->text, ".byte 0x%02x", code[0]);
        return false;
    }
    disassembler->write_text(code, address, result);
    return true;
}

static csh capstone_for(unsigned elf_machine) {
    static _Thread_local csh x86, arm;
    if (elf_machine == EM_AARCH64 && !arm)
        cs_open(CS_ARCH_ARM64, CS_MODE_LITTLE_ENDIAN, &arm);
    if (elf_machine == EM_X86_64 && !x86 && cs_open(CS_ARCH_X86, CS_MODE_64, &x86) == CS_ERR_OK)
        cs_option(x86, CS_OPT_SYNTAX, CS_OPT_SYNTAX_ATT);
    return elf_machine == EM_AARCH64 ? arm : x86;
}

size_t disassemble_with_capstone(unsigned elf_machine, const uint8_t *code, size_t size,
                                 uint64_t address, struct disassembly *result) {
    csh handle = capstone_for(elf_machine);
    cs_insn *instruction = NULL;
    if (!handle || cs_disasm(handle, code, size, address, 1, &instruction) != 1)
        return 0;
    snprintf(result->text, sizeof result->text, "%s%s%s", instruction->mnemonic,
             instruction->op_str[0] ? " " : "", instruction->op_str);
    size_t length = instruction->size;
    cs_free(instruction, 1);
    return length;
}
