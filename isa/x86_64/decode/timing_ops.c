/* Breaks x86-64 instructions into a load, some work and a store, as a core's decoder does.
 *
 * Runs in the runtime, during translation. It applies what every recent core does at no cost:
 * zeroing idioms break dependencies, a stack engine tracks rsp, and a comparison fuses with the
 * branch after it, unless it has both a memory operand and a constant. */
#include "isa/x86_64/decode/shape_table.h"
#include "isa/x86_64/decode/timing_classes.h"
#include "isa/x86_64/decode/zeroing_idiom.h"

enum {
    NONE = TIMING_NO_SOURCE,
    LOADED = TIMING_NO_RESULT + 1, /* carries a value from an instruction's load to its work */
    WORKED,                        /* and from there to its store */
    FLAGS,
    OVERFLOW_CHAIN, /* adox runs beside adcx */
    COUNT_FLAGS,    /* those that inc and dec set, which leave the carry to the next adc */
    X87_STACK,
    FIRST_GENERAL,
    RSP = FIRST_GENERAL + 4,
    FIRST_MASK = FIRST_GENERAL + 16,
    FIRST_MMX = FIRST_MASK + 8,
    FIRST_VECTOR = FIRST_MMX + 8,
};
_Static_assert(FIRST_VECTOR + 32 <= TIMING_REGISTER_LIMIT, "registers must fit");

enum {
    ARITHMETIC_FLAGS = ZYDIS_CPUFLAG_CF | ZYDIS_CPUFLAG_PF | ZYDIS_CPUFLAG_ZF | ZYDIS_CPUFLAG_SF |
                       ZYDIS_CPUFLAG_OF,
};

/* An instruction's operands, sorted by what it does with them. */
struct parts {
    struct timing_op work;
    unsigned source_count, result_count;
    const ZydisDecodedOperandMem *read, *written;
    bool reads_general, writes_general, reads_vector, writes_vector, is_wide;
};

static uint8_t register_number(ZydisRegister name) {
    uint8_t id = (uint8_t)ZydisRegisterGetId(name);
    switch (ZydisRegisterGetClass(name)) {
    case ZYDIS_REGCLASS_GPR8: /* numbered al to bl, ah to bh, then spl on */
        return FIRST_GENERAL + (id < 4 ? id : id - 4);
    case ZYDIS_REGCLASS_GPR16:
    case ZYDIS_REGCLASS_GPR32:
    case ZYDIS_REGCLASS_GPR64:
        return FIRST_GENERAL + id;
    case ZYDIS_REGCLASS_XMM:
    case ZYDIS_REGCLASS_YMM:
    case ZYDIS_REGCLASS_ZMM:
        return FIRST_VECTOR + id;
    case ZYDIS_REGCLASS_MMX:
        return FIRST_MMX + id;
    case ZYDIS_REGCLASS_MASK:
        return FIRST_MASK + id;
    case ZYDIS_REGCLASS_X87:
        return X87_STACK;
    default:
        return NONE;
    }
}

static bool is_general(uint8_t number) {
    return number >= FIRST_GENERAL && number < FIRST_MASK;
}

static struct timing_op new_op(enum timing_class class) {
    return (struct timing_op){.class = class, .results = {TIMING_NO_RESULT, TIMING_NO_RESULT}};
}

static void add_source(struct parts *parts, uint8_t number) {
    uint8_t *sources = parts->work.sources;
    if (number == NONE || number == sources[0] || number == sources[1])
        return;
    sources[parts->source_count < 3 ? parts->source_count++ : 2] = number;
}

static void add_result(struct parts *parts, uint8_t number) {
    if (parts->result_count < 2)
        parts->work.results[parts->result_count++] = number;
}

static void sort_register(struct parts *parts, const ZydisDecodedInstruction *instruction,
                          const ZydisDecodedOperand *operand) {
    uint8_t number = register_number(operand->reg.value);
    bool is_no_mask = number == FIRST_MASK && operand->encoding == ZYDIS_OPERAND_ENCODING_MASK;
    bool is_stack = number == RSP && operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN;
    if (number == NONE || is_no_mask || is_stack)
        return;
    bool general = is_general(number), vector = number >= FIRST_MASK;
    parts->is_wide |= operand->size > 256;
    if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ) {
        parts->reads_general |= general;
        parts->reads_vector |= vector;
    }
    bool writes = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
    bool keeps_part = general ? operand->size < 32
                              : number >= FIRST_VECTOR && operand->size < 128 &&
                                    instruction->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY &&
                                    instruction->meta.category != ZYDIS_CATEGORY_DATAXFER;
    if (operand->actions & (ZYDIS_OPERAND_ACTION_MASK_READ | ZYDIS_OPERAND_ACTION_CONDWRITE) ||
        (writes && keeps_part))
        add_source(parts, number);
    if (writes) {
        add_result(parts, number);
        parts->writes_general |= general;
        parts->writes_vector |= vector;
    }
}

static void sort_memory(struct parts *parts, const ZydisDecodedOperand *operand) {
    if (operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN || operand->mem.type == ZYDIS_MEMOP_TYPE_MIB) {
        add_source(parts, register_number(operand->mem.base));
        add_source(parts, register_number(operand->mem.index));
        return;
    }
    if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ)
        parts->read = &operand->mem;
    if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
        parts->written = &operand->mem;
}

static struct parts sort_operands(const ZydisDecodedInstruction *instruction,
                                  const ZydisDecodedOperand *operands) {
    struct parts parts = {.work = new_op(TIMING_NOP)};
    if (instruction->mnemonic == ZYDIS_MNEMONIC_NOP)
        return parts;
    for (unsigned i = 0; i < instruction->operand_count; i++) {
        if (operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER)
            sort_register(&parts, instruction, &operands[i]);
        else if (operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY)
            sort_memory(&parts, &operands[i]);
    }
    const ZydisAccessedFlags *flags = instruction->cpu_flags;
    ZydisMnemonic mnemonic = instruction->mnemonic;
    bool counts = mnemonic == ZYDIS_MNEMONIC_INC || mnemonic == ZYDIS_MNEMONIC_DEC;
    uint8_t chain = mnemonic == ZYDIS_MNEMONIC_ADOX ? OVERFLOW_CHAIN : counts ? COUNT_FLAGS : FLAGS;
    if (flags && flags->tested & ARITHMETIC_FLAGS)
        add_source(&parts, chain);
    if (flags && (flags->modified | flags->set_0 | flags->undefined) & ARITHMETIC_FLAGS)
        add_result(&parts, chain);
    return parts;
}

/* Whether the instruction's load or store is all that it does. */
static bool only_copies(const ZydisDecodedInstruction *instruction, const struct parts *parts) {
    if (!parts->read && !parts->written)
        return false;
    switch (instruction->meta.category) {
    case ZYDIS_CATEGORY_DATAXFER:
    case ZYDIS_CATEGORY_BROADCAST:
        return parts->work.class != TIMING_ATOMIC && (parts->written || !parts->source_count);
    case ZYDIS_CATEGORY_PUSH:
    case ZYDIS_CATEGORY_POP:
    case ZYDIS_CATEGORY_PREFETCH:
        return true;
    default:
        return false;
    }
}

static enum timing_exit exit_of(const ZydisDecodedInstruction *instruction,
                                const ZydisDecodedOperand *operands) {
    switch (instruction->meta.category) {
    case ZYDIS_CATEGORY_COND_BR:
        return TIMING_JUMPS;
    case ZYDIS_CATEGORY_UNCOND_BR:
        return operands->type == ZYDIS_OPERAND_TYPE_IMMEDIATE ? TIMING_JUMPS
                                                              : TIMING_JUMPS_INDIRECTLY;
    case ZYDIS_CATEGORY_CALL:
        return operands->type == ZYDIS_OPERAND_TYPE_IMMEDIATE ? TIMING_CALLS
                                                              : TIMING_CALLS_INDIRECTLY;
    case ZYDIS_CATEGORY_RET:
        return TIMING_RETURNS;
    case ZYDIS_CATEGORY_SYSCALL:
        return TIMING_ENTERS_KERNEL;
    default:
        return TIMING_STAYS;
    }
}

static struct timing_op memory_op(enum timing_class class, const ZydisDecodedOperandMem *place,
                                  const struct parts *parts) {
    struct timing_op op = new_op(class);
    bool is_many = parts->work.class == TIMING_STRING || parts->work.class == TIMING_GATHER;
    op.kind = class < TIMING_STORE ? (is_many ? TIMING_READS_MANY : TIMING_READS)
                                   : (is_many ? TIMING_WRITES_MANY : TIMING_WRITES);
    if (class == TIMING_LOAD && place->index != ZYDIS_REGISTER_NONE &&
        (place->scale > 1 || (place->base != ZYDIS_REGISTER_NONE && place->disp.has_displacement)))
        op.class = TIMING_COMPLEX_LOAD;
    op.sources[0] = register_number(place->base);
    op.sources[1] = register_number(place->index);
    bool on_stack = op.sources[0] == RSP && op.sources[1] == NONE;
    op.form =
        on_stack ? TIMING_STACK_FORM : (uint8_t)(1 + (op.sources[0] + 23 * op.sources[1]) % 255);
    return op;
}

/* Appends the work, and the transfers that cost extra between the two register files. */
static struct timing_op *add_work(struct timing_op *op, const struct parts *parts) {
    struct timing_op work = parts->work;
    bool enters = parts->reads_general && parts->writes_vector && work.class != TIMING_GATHER;
    bool leaves = parts->reads_vector && parts->writes_general && work.class != TIMING_FROM_VECTOR;
    if (!enters && !leaves) {
        *op++ = work;
        return op;
    }
    struct timing_op transfer = new_op(enters ? TIMING_TO_VECTOR : TIMING_FROM_VECTOR);
    if (work.class == TIMING_VECTOR_MOVE) {
        work.class = transfer.class;
        *op++ = work;
    } else if (enters) {
        for (unsigned i = 0; i < 3; i++)
            if (is_general(work.sources[i])) {
                transfer.sources[0] = work.sources[i];
                work.sources[i] = transfer.results[0] = WORKED;
            }
        work.slots = 1;
        *op++ = transfer;
        *op++ = work;
    } else {
        transfer.results[0] = work.results[0];
        transfer.sources[0] = work.results[0] = WORKED;
        transfer.slots = 1;
        *op++ = work;
        *op++ = transfer;
    }
    return op;
}

static void choose_class(struct parts *parts, const ZydisDecodedInstruction *instruction,
                         const ZydisDecodedOperand *operands) {
    struct timing_op *work = &parts->work;
    work->class =
        timing_class_of(instruction, operands, parts->reads_vector || parts->writes_vector);
    work->exit = exit_of(instruction, operands);
    if (is_zeroing_idiom(instruction, operands)) {
        work->class = TIMING_NOP;
        work->sources[0] = work->sources[1] = work->sources[2] = NONE;
    } else if (work->class == TIMING_MOVE && parts->source_count != 1) {
        work->class = TIMING_INTEGER; /* a constant, or a merge into part of a register */
    } else if (work->class == TIMING_VECTOR_MOVE && parts->source_count > 1) {
        work->class = TIMING_VECTOR_INTEGER;
    }
}

static struct timing_op *describe(struct timing_op *op, const ZydisDecodedInstruction *instruction,
                                  const ZydisDecodedOperand *operands) {
    struct parts parts = sort_operands(instruction, operands);
    choose_class(&parts, instruction, operands);
    struct timing_op *work = &parts.work, *first = op;
    bool vector = parts.reads_vector || parts.writes_vector;
    bool copies = only_copies(instruction, &parts);
    bool calls = instruction->meta.category == ZYDIS_CATEGORY_CALL;
    uint8_t stored = calls ? NONE : !copies ? WORKED : parts.read ? LOADED : work->sources[0];

    if (parts.read) {
        *op = memory_op(vector ? TIMING_VECTOR_LOAD : TIMING_LOAD, parts.read, &parts);
        op->results[0] = copies && !parts.written ? work->results[0] : LOADED;
        op++;
        add_source(&parts, LOADED);
    }
    if (parts.written && !calls && !copies)
        work->results[parts.result_count > 0] = WORKED;
    if (!copies && !calls)
        op = add_work(op, &parts);
    if (parts.written) {
        *op = memory_op(vector ? TIMING_VECTOR_STORE : TIMING_STORE, parts.written, &parts);
        op->sources[2] = stored;
        op->slots = parts.read != NULL;
        op++;
    }
    if (calls)
        *op++ = *work;
    first->slots = 1;
    for (; parts.is_wide && first < op; first++)
        first->class |= TIMING_WIDE;
    return op;
}

static bool fuses_with_branch(ZydisMnemonic mnemonic) {
    return mnemonic == ZYDIS_MNEMONIC_CMP || mnemonic == ZYDIS_MNEMONIC_TEST ||
           mnemonic == ZYDIS_MNEMONIC_ADD || mnemonic == ZYDIS_MNEMONIC_SUB ||
           mnemonic == ZYDIS_MNEMONIC_AND || mnemonic == ZYDIS_MNEMONIC_INC ||
           mnemonic == ZYDIS_MNEMONIC_DEC;
}

void timing_describe_shape(struct shape_timing *timing, const uint8_t *code, unsigned size) {
    static ZydisDecoder decoder;
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    if (!decoder.stack_width)
        ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    *timing = (struct shape_timing){.ops = {new_op(TIMING_NOP)}, .op_count = 1};
    if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, code, size, &instruction, operands)))
        return;
    const struct timing_op *end = describe(timing->ops, &instruction, operands);
    RUNTIME_CHECK(end > timing->ops && end <= timing->ops + TIMING_MAX_OPS_PER_INSTRUCTION);
    timing->op_count = (uint8_t)(end - timing->ops);
    bool is_crowded = timing->ops->kind == TIMING_READS && instruction.raw.imm[0].size;
    timing->may_fuse =
        fuses_with_branch(instruction.mnemonic) && end[-1].kind == TIMING_WORKS && !is_crowded;
    timing->is_conditional = instruction.meta.category == ZYDIS_CATEGORY_COND_BR;
}

/* Zydis is slow, so the timings of uncommon shapes are cached. They are stored one after another,
 * behind a small index, so as to touch few pages. */
static const struct shape_timing *timing_of(const struct shape *shape, const uint8_t *code) {
    enum { PLACE_BITS = 13, MOST_KEPT = 4096 };
    static uint16_t places[1 << PLACE_BITS], kept_count;
    static struct {
        struct shape_key key;
        struct shape_timing timing;
    } kept[MOST_KEPT];
    size_t common = ((uintptr_t)shape - (uintptr_t)common_shapes.shapes) / sizeof *shape;
    if (common < COMMON_SHAPES)
        return &common_shapes.timings[common];
    uint16_t *place = &places[(uintptr_t)shape / sizeof *shape % (1 << PLACE_BITS)];
    if (!shape_keys_match(kept[*place].key, shape->key)) {
        *place = kept_count++ % MOST_KEPT;
        timing_describe_shape(&kept[*place].timing, code, shape->traits.length);
        kept[*place].key = shape->key;
    }
    return &kept[*place].timing;
}

static bool sets(const struct timing_op *op, uint8_t number) {
    return op->results[0] == number || op->results[1] == number;
}

/* After inc or dec, an operation that only tests the flags is taken to want theirs. */
static void follow_count_flags(struct timing_op *op, const struct timing_op *end) {
    for (bool has_counted = false; op < end; op++) {
        has_counted = sets(op, COUNT_FLAGS) || (has_counted && !sets(op, FLAGS));
        for (unsigned i = 0; has_counted && i < 3; i++)
            op->sources[i] = op->sources[i] == FLAGS ? COUNT_FLAGS : op->sources[i];
    }
}

unsigned timing_describe(const uint8_t *code, unsigned size, unsigned instruction_count,
                         struct timing_op *ops) {
    struct timing_op *end = ops;
    bool may_fuse = false;
    unsigned calls = 0;
    for (unsigned index = 0, offset = 0; index < instruction_count; index++) {
        const struct shape *shape;
        if (shape_find(&shape, code + offset, size - offset) != ISA_DECODED) {
            *end = new_op(TIMING_NOP);
            end++->instruction = (uint8_t)index;
            continue;
        }
        const struct shape_timing *timing = timing_of(shape, code + offset);
        offset += shape->traits.length;
        if (may_fuse && index + 1 == instruction_count && timing->is_conditional) {
            end[-1].class = TIMING_BRANCH;
            end[-1].exit = TIMING_JUMPS;
            break;
        }
        for (unsigned i = 0; i < timing->op_count; i++) {
            *end = timing->ops[i];
            end++->instruction = (uint8_t)index;
        }
        /* A block may go on into the stub that it calls, and then the stub's branch ends it. */
        if (calls && end[-1].exit == TIMING_JUMPS_INDIRECTLY)
            end[-1].exit = TIMING_CALLS_INDIRECTLY;
        if (calls && end[-1].exit == TIMING_RETURNS)
            end[-1].exit = calls == 1 ? TIMING_JUMPS_BY_THUNK : TIMING_CALLS_BY_THUNK;
        calls += end[-1].exit == TIMING_CALLS;
        may_fuse = timing->may_fuse;
    }
    follow_count_flags(ops, end);
    return (unsigned)(end - ops);
}
