/* AArch64 as Capstone writes it. Where an instruction leads is read from its bits, since Capstone 4
 * refuses the newer branches. What Capstone refuses is shown as a word, as objdump shows it. */
#include "isa/host/disassembly.h"

#include "isa/aarch64/host/flow.h"

#include <capstone/capstone.h>
#include <elf.h>
#include <stdio.h>

static bool write_with_capstone(const uint8_t *code, uint64_t address, struct disassembly *result) {
    static _Thread_local csh handle;
    cs_insn *instruction = NULL;
    if ((!handle && cs_open(CS_ARCH_ARM64, CS_MODE_ARM, &handle) != CS_ERR_OK) ||
        cs_disasm(handle, code, WORD_SIZE, address, 1, &instruction) != 1)
        return false;
    snprintf(result->text, sizeof result->text, "%s%s%s", instruction->mnemonic,
             instruction->op_str[0] ? " " : "", instruction->op_str);
    cs_free(instruction, 1);
    return true;
}

bool disassembly_is_clearly_plain(const uint8_t *code) {
    return flow_of(word_from(code)).kind == DISASSEMBLY_PLAIN;
}

bool disassemble_flow(const uint8_t *code, size_t size, uint64_t address,
                      struct disassembly *result) {
    *result = (struct disassembly){.length = 1};
    if (size < WORD_SIZE || address % WORD_SIZE)
        return false;
    struct word_flow flow = flow_of(word_from(code));
    result->length = WORD_SIZE;
    result->kind = flow.kind;
    result->ends_block = flow.kind != DISASSEMBLY_PLAIN && flow.kind != DISASSEMBLY_PAUSE;
    result->has_target = flow.is_direct;
    result->target = flow.is_direct ? address + (uint64_t)flow.distance : 0;
    return true;
}

bool disassemble(const uint8_t *code, size_t size, uint64_t address, struct disassembly *result) {
    if (!disassemble_flow(code, size, address, result)) {
        snprintf(result->text, sizeof result->text, ".byte 0x%02x", code[0]);
        return false;
    }
    if (!write_with_capstone(code, address, result))
        snprintf(result->text, sizeof result->text, ".inst 0x%08x", word_from(code));
    return true;
}

bool disassembly_knows_machine(unsigned elf_machine) {
    return elf_machine == EM_AARCH64;
}
