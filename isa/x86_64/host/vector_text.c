/* Spells out what Zydis has decoded; see vector_text.h. Zydis's own AT&T text will not do: it adds
 * suffixes that no assembler knows, and puts the rounding mode in Intel's place. */
#include "isa/x86_64/host/vector_text.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

struct line {
    char *text;
    size_t size;
    const char *separator; /* before the next operand */
};

__attribute__((format(printf, 2, 3))) static void put(struct line *line, const char *format, ...) {
    size_t used = strlen(line->text);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line->text + used, line->size - used, format, arguments);
    va_end(arguments);
}

static void start_operand(struct line *line) {
    put(line, "%s", line->separator);
    line->separator = ", ";
}

static void put_register(struct line *line, const char *before, ZydisRegister reg) {
    if (reg != ZYDIS_REGISTER_NONE)
        put(line, "%s%%%s", before, ZydisRegisterGetString(reg));
}

static bool fits(const char *glob, const char *name) {
    return fnmatch(glob, name, 0) == 0;
}

/* A comparison's immediate becomes part of its name, as in vpcmpltub. Returns whether it did. */
static bool put_mnemonic(struct line *line, const char *name, uint64_t immediate) {
    static const char *const predicates[] = {
        "eq",    "lt",     "le",     "unord",    "neq",    "nlt",    "nle",    "ord",
        "eq_uq", "nge",    "ngt",    "false",    "neq_oq", "ge",     "gt",     "true",
        "eq_os", "lt_oq",  "le_oq",  "unord_s",  "neq_us", "nlt_uq", "nle_uq", "ord_s",
        "eq_us", "nge_uq", "ngt_uq", "false_os", "neq_os", "ge_oq",  "gt_oq",  "true_us"};
    bool is_integer = fits("vpcmp[bwdq]", name) || fits("vpcmpu[bwdq]", name);
    if (is_integer && immediate < 7 && immediate != 3) {
        put(line, "vpcmp%s%s", predicates[immediate], name + strlen("vpcmp"));
    } else if (fits("vcmp[ps][hsd]", name) && immediate < sizeof predicates / sizeof *predicates) {
        put(line, "vcmp%s%s", predicates[immediate], name + strlen("vcmp"));
    } else if (!strcmp(name, "vpclmulqdq") && !(immediate & ~UINT64_C(0x11))) {
        put(line, "vpclmul%cq%cqdq", "lh"[immediate & 1], "lh"[immediate >> 4]);
    } else {
        put(line, "%s", name);
        return false;
    }
    return true;
}

/* A suffix gives the size of a source in memory where no register implies it. */
static const char *size_suffix(const char *name, const ZydisDecodedOperand *target,
                               const ZydisDecodedOperand *source) {
    if (fits("vcvt*si2s?", name))
        return source->size == 64 ? "q" : "l";
    bool narrows = fits("vcvt*", name) && !fits("vcvtne2*", name) && source->element_count > 1 &&
                   target->type == ZYDIS_OPERAND_TYPE_REGISTER &&
                   ZydisRegisterGetClass(target->reg.value) == ZYDIS_REGCLASS_XMM &&
                   target->element_size < source->element_size;
    if (!narrows && !fits("vfpclassp?", name))
        return "";
    return source->size == 512 ? "z" : source->size == 256 ? "y" : "x";
}

static bool broadcasts(const ZydisDecodedInstruction *decoded) {
    return decoded->avx.broadcast.mode && !decoded->avx.broadcast.is_static;
}

static void put_memory(struct line *line, const ZydisDecodedInstruction *decoded,
                       const ZydisDecodedOperand *operand) {
    const ZydisDecodedOperandMem *memory = &operand->mem;
    if (memory->segment == ZYDIS_REGISTER_FS || memory->segment == ZYDIS_REGISTER_GS)
        put(line, "%%%s:", ZydisRegisterGetString(memory->segment));
    bool has_registers = memory->base || memory->index;
    bool is_negative = memory->disp.value < 0 && has_registers;
    uint64_t displacement = (uint64_t)memory->disp.value;
    if (memory->disp.has_displacement)
        put(line, "%s0x%" PRIx64, is_negative ? "-" : "",
            is_negative ? -displacement : displacement);
    if (has_registers) {
        put(line, "(");
        put_register(line, "", memory->base);
        put_register(line, ", ", memory->index);
        if (memory->index)
            put(line, ", %u", memory->scale);
        put(line, ")");
    }
    if (broadcasts(decoded)) {
        static const unsigned copies[ZYDIS_BROADCAST_MODE_MAX_VALUE + 1] = {
            [ZYDIS_BROADCAST_MODE_1_TO_2] = 2,   [ZYDIS_BROADCAST_MODE_1_TO_4] = 4,
            [ZYDIS_BROADCAST_MODE_1_TO_8] = 8,   [ZYDIS_BROADCAST_MODE_1_TO_16] = 16,
            [ZYDIS_BROADCAST_MODE_1_TO_32] = 32, [ZYDIS_BROADCAST_MODE_1_TO_64] = 64};
        put(line, "{1to%u}", copies[decoded->avx.broadcast.mode]);
    }
}

static bool is_vector_register(const ZydisDecodedOperand *operand) {
    if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER)
        return false;
    ZydisRegisterClass kind = ZydisRegisterGetClass(operand->reg.value);
    return kind == ZYDIS_REGCLASS_XMM || kind == ZYDIS_REGCLASS_YMM || kind == ZYDIS_REGCLASS_ZMM;
}

static void put_operands(struct line *line, const ZydisDecodedInstruction *decoded,
                         const ZydisDecodedOperand *operands, bool has_named_immediate) {
    static const char *const roundings[ZYDIS_ROUNDING_MODE_MAX_VALUE + 1] = {
        [ZYDIS_ROUNDING_MODE_INVALID] = "",
        [ZYDIS_ROUNDING_MODE_RN] = "rn-",
        [ZYDIS_ROUNDING_MODE_RD] = "rd-",
        [ZYDIS_ROUNDING_MODE_RU] = "ru-",
        [ZYDIS_ROUNDING_MODE_RZ] = "rz-"};
    bool owes_rounding = decoded->avx.has_sae || decoded->avx.rounding.mode;
    for (size_t i = decoded->operand_count_visible; i--;) {
        const ZydisDecodedOperand *operand = &operands[i];
        bool is_immediate = operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
        if (operand->encoding == ZYDIS_OPERAND_ENCODING_MASK ||
            (is_immediate && has_named_immediate))
            continue;
        if (owes_rounding && is_vector_register(operand)) {
            owes_rounding = false;
            start_operand(line);
            put(line, "{%ssae}", roundings[decoded->avx.rounding.mode]);
        }
        start_operand(line);
        if (is_immediate)
            put(line, "$0x%x", (uint8_t)operand->imm.value.u);
        else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
            put_memory(line, decoded, operand);
        else
            put_register(line, "", operand->reg.value);
    }
}

void vector_text_write(const ZydisDecodedInstruction *decoded, const ZydisDecodedOperand *operands,
                       char *text, size_t size) {
    struct line line = {text, size, " "};
    const char *name = ZydisMnemonicGetString(decoded->mnemonic);
    *text = 0;
    bool has_named_immediate = put_mnemonic(&line, name, (uint8_t)decoded->raw.imm[0].value.u);
    for (size_t i = 1; i < decoded->operand_count_visible; i++)
        if (operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY && !broadcasts(decoded))
            put(&line, "%s", size_suffix(name, operands, &operands[i]));
    put_operands(&line, decoded, operands, has_named_immediate);
    if (decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX && decoded->raw.evex.aaa)
        put(&line, "{%%k%u}%s", decoded->raw.evex.aaa, decoded->raw.evex.z ? "{z}" : "");
}
