/* x86-64 in AT&T syntax, as objdump, gdb and perf show it.
 *
 * Zydis, which the translator trusts, says where each instruction ends and where it leads. Capstone
 * writes the text, but it refuses some newer instructions, and Capstone 4 gets the operands of many
 * AVX-512 ones wrong without refusing them. Those are written from what Zydis decodes. */
#include "isa/host/disassembly.h"

#include "isa/x86_64/host/vector_text.h"

#include <Zydis/Zydis.h>
#include <elf.h>
#include <stdio.h>

static enum disassembly_kind kind_of(const ZydisDecodedInstruction *decoded) {
    switch (decoded->meta.category) {
    case ZYDIS_CATEGORY_COND_BR:
        return DISASSEMBLY_CONDITIONAL;
    case ZYDIS_CATEGORY_UNCOND_BR:
        return DISASSEMBLY_JUMP;
    case ZYDIS_CATEGORY_CALL:
        return DISASSEMBLY_CALL;
    case ZYDIS_CATEGORY_RET:
        return DISASSEMBLY_RETURN;
    default:
        return decoded->mnemonic == ZYDIS_MNEMONIC_PAUSE ? DISASSEMBLY_PAUSE : DISASSEMBLY_PLAIN;
    }
}

/* A row for each upper digit of an opcode. A dot marks one that is always plain. Prefixes are left
 * out, because a jump may skip one, and so start an instruction inside another. */
static const char ONE_BYTE_OPCODES[] = "......  ......  "
                                       "......  ......  "
                                       "......  ......  "
                                       "......  ......  "
                                       "                "
                                       "................"
                                       "   .    ....    "
                                       "                "
                                       ".. ............ "
                                       "        ..      "
                                       "        ..      "
                                       "................"
                                       "..              "
                                       "....            "
                                       "                "
                                       "      ..        ";
static const char TWO_BYTE_OPCODES[] = "                "
                                       "................"
                                       "        ........"
                                       "                "
                                       "................"
                                       "................"
                                       "................"
                                       "........    ...."
                                       "                "
                                       "................"
                                       "   ...     ... ."
                                       "      ..  ......"
                                       "  .....         "
                                       "................"
                                       "................"
                                       "............... ";

static bool is_clearly_plain(const uint8_t *code) {
    enum { OPERAND_SIZE = 0x66, REX = 0x40, ESCAPE = 0x0f, MOVE_IMMEDIATE = 0xc7, XBEGIN = 0xf8 };
    code += *code == OPERAND_SIZE;
    code += (*code & 0xf0) == REX;
    if (*code == ESCAPE)
        return TWO_BYTE_OPCODES[code[1]] == '.';
    return ONE_BYTE_OPCODES[*code] == '.' || ((*code | 1) == MOVE_IMMEDIATE && code[1] != XBEGIN);
}

static bool find_flow(const uint8_t *code, size_t size, uint64_t address,
                      struct disassembly *result) {
    ZydisDecoder decoder;
    ZydisDecodedInstruction decoded;
    *result = (struct disassembly){.length = 1};
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, NULL, code, size, &decoded)))
        return false;
    result->length = decoded.length;
    result->kind = kind_of(&decoded);
    result->ends_block = decoded.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE;
    result->has_target = result->ends_block && decoded.raw.imm[0].is_relative;
    if (result->has_target)
        result->target = address + decoded.length + decoded.raw.imm[0].value.u;
    return true;
}

static void write_text(const uint8_t *code, uint64_t address, struct disassembly *result) {
    size_t size = result->length;
    ZydisDisassembledInstruction decoded = {0};
    ZyanStatus status =
        ZydisDisassembleATT(ZYDIS_MACHINE_MODE_LONG_64, address, code, size, &decoded);
    bool is_evex = decoded.info.encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX;
    if ((!is_evex && disassemble_with_capstone(EM_X86_64, code, size, address, result) == size) ||
        ZYAN_FAILED(status))
        return;
    if (is_evex || decoded.info.encoding == ZYDIS_INSTRUCTION_ENCODING_VEX)
        vector_text_write(&decoded.info, decoded.operands, result->text, sizeof result->text);
    else
        snprintf(result->text, sizeof result->text, "%s", decoded.text);
}

const struct disassembler X86_64_DISASSEMBLER = {find_flow, write_text, is_clearly_plain};
