/* The effects of x86-64 instructions, from the operands that Zydis lists; see effects.h. */
#include "isa/host/effects.h"

#include "isa/x86_64/decode/zeroing_idiom.h"

enum {
    SCRATCH = EFFECT_STACK_POINTER + 1, /* holds a value between the effects of one instruction */
    FIRST_GENERAL,
    FIRST_VECTOR = FIRST_GENERAL + 16,
    FIRST_MASK = FIRST_VECTOR + 32,
    WORD_SIZE = 8,
};

_Static_assert(FIRST_MASK + 8 <= EFFECT_REGISTERS, "every register has a number");

struct decoded {
    uint64_t address;
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static const struct effect_operand FLAGS = {.base = EFFECT_FLAGS},
                                   STACK_POINTER = {.base = EFFECT_STACK_POINTER},
                                   STACK_TOP = {.base = EFFECT_STACK_POINTER,
                                                .memory_size = WORD_SIZE};

/* The flags and the instruction pointer count as no register here. */
static uint8_t number_of(ZydisRegister name) {
    if (ZydisRegisterGetClass(name) == ZYDIS_REGCLASS_MASK)
        return (uint8_t)(FIRST_MASK + ZydisRegisterGetId(name));
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    if (whole == ZYDIS_REGISTER_RSP)
        return EFFECT_STACK_POINTER;
    if (ZydisRegisterGetClass(whole) == ZYDIS_REGCLASS_GPR64)
        return (uint8_t)(FIRST_GENERAL + ZydisRegisterGetId(whole));
    if (ZydisRegisterGetClass(whole) == ZYDIS_REGCLASS_ZMM)
        return (uint8_t)(FIRST_VECTOR + ZydisRegisterGetId(whole));
    return EFFECT_NO_REGISTER;
}

static struct effect_operand named(ZydisRegister name) {
    return (struct effect_operand){.base = number_of(name)};
}

static struct effect_operand operand_at(const struct decoded *decoded, size_t index) {
    const ZydisDecodedOperand *operand = &decoded->operands[index];
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
        return named(operand->reg.value);
    if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
        return (struct effect_operand){.constant = operand->imm.value.u};
    bool is_relative = operand->mem.base == ZYDIS_REGISTER_RIP;
    return (struct effect_operand){
        number_of(operand->mem.base), number_of(operand->mem.index), operand->mem.scale,
        operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN ? 0 : (uint16_t)((operand->size + 7) / 8),
        (uint64_t)operand->mem.disp.value +
            (is_relative ? decoded->address + decoded->instruction.length : 0)};
}

static void append(struct effects *effects, struct effect effect) {
    effects->each[effects->count++] = effect;
}

static void copy(struct effects *effects, struct effect_operand to, struct effect_operand from) {
    append(effects, (struct effect){EFFECT_COPY, 1, 1, {from}, {to}});
}

static void move_stack(struct effects *effects, int64_t bytes) {
    copy(effects, STACK_POINTER,
         (struct effect_operand){.base = EFFECT_STACK_POINTER, .constant = (uint64_t)bytes});
}

static void pop(struct effects *effects, struct effect_operand to) {
    copy(effects, to, STACK_TOP);
    move_stack(effects, WORD_SIZE);
}

static bool is_zeroing(const struct decoded *decoded) {
    return is_zeroing_idiom(&decoded->instruction, decoded->operands);
}

/* Returns false if the instruction needs no description of its own. */
static bool describe_special(const struct decoded *decoded, struct effects *effects) {
    const struct effect_operand first = operand_at(decoded, 0), second = operand_at(decoded, 1),
                                scratch = {.base = SCRATCH}, one = {.constant = 1},
                                accumulator = named(ZYDIS_REGISTER_RAX);
    switch (decoded->instruction.mnemonic) {
    case ZYDIS_MNEMONIC_PUSH:
        move_stack(effects, -WORD_SIZE);
        copy(effects, STACK_TOP, first);
        return true;
    case ZYDIS_MNEMONIC_POP:
        pop(effects, first);
        return true;
    case ZYDIS_MNEMONIC_LEAVE:
        copy(effects, STACK_POINTER, named(ZYDIS_REGISTER_RBP));
        pop(effects, named(ZYDIS_REGISTER_RBP));
        return true;
    case ZYDIS_MNEMONIC_CALL:
        move_stack(effects, -WORD_SIZE);
        return true;
    case ZYDIS_MNEMONIC_RET:
        move_stack(effects, WORD_SIZE);
        return true;
    case ZYDIS_MNEMONIC_LEA:
        append(effects, (struct effect){EFFECT_ADD, 1, 1, {second}, {first}});
        return true;
    case ZYDIS_MNEMONIC_INC:
        append(effects, (struct effect){EFFECT_ADD, 2, 2, {first, one}, {first, FLAGS}});
        return true;
    case ZYDIS_MNEMONIC_DEC:
        append(effects, (struct effect){EFFECT_SUBTRACT, 2, 2, {first, one}, {first, FLAGS}});
        return true;
    case ZYDIS_MNEMONIC_XCHG:
        effects->is_atomic = first.memory_size || second.memory_size;
        copy(effects, scratch, first);
        copy(effects, first, second);
        copy(effects, second, scratch);
        return true;
    case ZYDIS_MNEMONIC_XADD:
        copy(effects, scratch, first);
        append(effects, (struct effect){EFFECT_ADD, 2, 2, {first, second}, {first, FLAGS}});
        copy(effects, second, scratch);
        return true;
    case ZYDIS_MNEMONIC_CMPXCHG: /* as if it both loaded and stored */
        append(effects, (struct effect){EFFECT_LIGHT, 2, 1, {first, accumulator}, {FLAGS}});
        copy(effects, accumulator, first);
        copy(effects, first, second);
        return true;
    case ZYDIS_MNEMONIC_SYSCALL:
        append(effects, (struct effect){EFFECT_SYSTEM_CALL, 1, 1, {accumulator}, {accumulator}});
        return true;
    default:
        return false;
    }
}

static bool has_no_effect(const ZydisDecodedInstruction *instruction) {
    return instruction->meta.category == ZYDIS_CATEGORY_NOP ||
           instruction->meta.category == ZYDIS_CATEGORY_WIDENOP ||
           instruction->meta.category == ZYDIS_CATEGORY_UNCOND_BR ||
           instruction->mnemonic == ZYDIS_MNEMONIC_ENDBR64 ||
           instruction->mnemonic == ZYDIS_MNEMONIC_LFENCE ||
           instruction->mnemonic == ZYDIS_MNEMONIC_SFENCE ||
           instruction->mnemonic == ZYDIS_MNEMONIC_MFENCE;
}

static bool is_beyond_description(const ZydisDecodedInstruction *instruction) {
    return instruction->meta.category == ZYDIS_CATEGORY_STRINGOP ||
           instruction->meta.category == ZYDIS_CATEGORY_RDRAND ||
           instruction->meta.category == ZYDIS_CATEGORY_RDSEED ||
           instruction->meta.isa_ext == ZYDIS_ISA_EXT_X87 ||
           instruction->meta.isa_ext == ZYDIS_ISA_EXT_MMX;
}

static enum effect_operation operation_of(const ZydisDecodedInstruction *instruction) {
    switch (instruction->mnemonic) {
    case ZYDIS_MNEMONIC_ADD:
        return EFFECT_ADD;
    case ZYDIS_MNEMONIC_SUB:
        return EFFECT_SUBTRACT;
    case ZYDIS_MNEMONIC_CDQE:
        return EFFECT_COPY;
    case ZYDIS_MNEMONIC_MUL:
    case ZYDIS_MNEMONIC_IMUL:
    case ZYDIS_MNEMONIC_DIV:
    case ZYDIS_MNEMONIC_IDIV:
        return EFFECT_HEAVY;
    case ZYDIS_MNEMONIC_RDTSC:
    case ZYDIS_MNEMONIC_RDTSCP:
        return EFFECT_CLOCK;
    case ZYDIS_MNEMONIC_PAUSE:
    case ZYDIS_MNEMONIC_TPAUSE:
    case ZYDIS_MNEMONIC_UMWAIT:
    case ZYDIS_MNEMONIC_MWAITX:
        return EFFECT_PAUSE;
    default:
        break;
    }
    if (instruction->meta.category == ZYDIS_CATEGORY_COND_BR)
        return EFFECT_CONDITION;
    if (instruction->meta.category == ZYDIS_CATEGORY_DATAXFER)
        return EFFECT_COPY;
    bool is_on_integers = instruction->meta.isa_ext == ZYDIS_ISA_EXT_BASE ||
                          instruction->meta.isa_ext == ZYDIS_ISA_EXT_LONGMODE;
    return is_on_integers ? EFFECT_LIGHT : EFFECT_HEAVY;
}

/* A scalar conversion keeps the rest of a vector, which no program cares about. */
static size_t first_input(const struct decoded *decoded) {
    const ZydisDecodedInstruction *instruction = &decoded->instruction;
    if (instruction->meta.category == ZYDIS_CATEGORY_CONVERT && instruction->operand_count_visible)
        return instruction->operand_count_visible - 1U;
    return is_zeroing(decoded) ? instruction->operand_count : 0;
}

/* The last of the inputs is kept free for the flags. */
static bool list_operands(const struct decoded *decoded, struct effect *effect) {
    size_t first = first_input(decoded);
    for (size_t i = 0; i < decoded->instruction.operand_count; i++) {
        const ZydisDecodedOperand *listed = &decoded->operands[i];
        struct effect_operand operand = operand_at(decoded, i);
        if (listed->type == ZYDIS_OPERAND_TYPE_REGISTER && !operand.base)
            continue;
        if (effect->input_count == EFFECT_MAX_INPUTS - 1 ||
            effect->output_count == EFFECT_MAX_OUTPUTS)
            return false;
        bool may_be_kept = listed->actions & ZYDIS_OPERAND_ACTION_CONDWRITE;
        if ((listed->actions & ZYDIS_OPERAND_ACTION_MASK_READ || may_be_kept) && i >= first)
            effect->inputs[effect->input_count++] = operand;
        if (listed->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            effect->outputs[effect->output_count++] = operand;
    }
    const ZydisAccessedFlags *flags = decoded->instruction.cpu_flags;
    if (flags && flags->tested)
        effect->inputs[effect->input_count++] = FLAGS;
    if (flags && flags->modified && effect->output_count < EFFECT_MAX_OUTPUTS)
        effect->outputs[effect->output_count++] = FLAGS;
    if (is_zeroing(decoded) || (effect->operation == EFFECT_COPY && effect->input_count != 1))
        effect->operation = EFFECT_LIGHT;
    return true;
}

bool effects_describe(const uint8_t *code, size_t size, uint64_t address, struct effects *effects) {
    ZydisDecoder decoder;
    struct decoded decoded = {.address = address};
    const ZydisDecodedInstruction *instruction = &decoded.instruction;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (ZYAN_FAILED(
            ZydisDecoderDecodeFull(&decoder, code, size, &decoded.instruction, decoded.operands)) ||
        is_beyond_description(instruction))
        return false;
    effects->count = 0;
    effects->is_atomic = instruction->attributes & ZYDIS_ATTRIB_HAS_LOCK;
    if (has_no_effect(instruction) || describe_special(&decoded, effects))
        return true;
    append(effects, (struct effect){.operation = operation_of(instruction)});
    return list_operands(&decoded, effects->each);
}
