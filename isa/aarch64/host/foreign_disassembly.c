/* x86-64 for an Arm host, which has no Zydis. The flow is read from Capstone's text. Capstone 4
 * gets the operands of many AVX-512 instructions wrong, so those are shown by name only. */
#include "isa/host/disassembly.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

static bool take(const char **text, const char *start) {
    bool matches = !strncmp(*text, start, strlen(start));
    *text += matches ? strlen(start) : 0;
    return matches;
}

static enum disassembly_kind kind_of(const char *text) {
    while (take(&text, "bnd ") || take(&text, "notrack ") || take(&text, "rep ") ||
           take(&text, "repz ") || take(&text, "repne "))
        continue;
    return take(&text, "jmp")                        ? DISASSEMBLY_JUMP
           : take(&text, "j") || take(&text, "loop") ? DISASSEMBLY_CONDITIONAL
           : take(&text, "call")                     ? DISASSEMBLY_CALL
           : take(&text, "ret")                      ? DISASSEMBLY_RETURN
           : take(&text, "pause")                    ? DISASSEMBLY_PAUSE
                                                     : DISASSEMBLY_PLAIN;
}

static bool find_flow(const uint8_t *code, size_t size, uint64_t address,
                      struct disassembly *result) {
    *result = (struct disassembly){.length = 1};
    size_t length = disassemble_with_capstone(EM_X86_64, code, size, address, result);
    if (!length)
        return false;
    result->length = length;
    result->kind = kind_of(result->text);
    result->ends_block = result->kind != DISASSEMBLY_PLAIN && result->kind != DISASSEMBLY_PAUSE;
    const char *operand = strstr(result->text, " 0x");
    result->has_target = result->ends_block && operand && !strchr(result->text, '*');
    result->target = result->has_target ? strtoull(operand, NULL, 16) : 0;
    return true;
}

static void write_text(const uint8_t *code, uint64_t address, struct disassembly *result) {
    enum { EVEX = 0x62 };
    (void)address;
    char *operands = strchr(result->text, ' ');
    if (code[0] == EVEX && operands)
        memcpy(operands, " ...", sizeof " ...");
}

static bool is_clearly_plain(const uint8_t *code) {
    (void)code;
    return false;
}

const struct disassembler X86_64_DISASSEMBLER = {find_flow, write_text, is_clearly_plain};
