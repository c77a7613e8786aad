/* Breaks AArch64 instructions into the operations that the core model times.
 *
 * Runs in the runtime, during translation. It applies what recent cores do at no cost: a comparison
 * fuses with the branch after it, a base is written back without waiting for the access, and the
 * addend of a multiplication is needed only at its end. */
#include "isa/aarch64/decode/form.h"

enum {
    NONE = TIMING_NO_SOURCE,
    PASSED = TIMING_NO_RESULT + 1, /* carries a value from one operation to the next */
    FLAGS,
    FIRST_GENERAL,
    SP = FIRST_GENERAL + REGISTER_SP,
    FIRST_VECTOR,
};
_Static_assert(FIRST_VECTOR + 32 <= TIMING_REGISTER_LIMIT, "registers must fit");

/* An instruction, with the numbers of the registers that it reads and writes in each field. */
struct parts {
    uint32_t word;
    const struct shape *shape;
    const struct form *form;
    uint8_t read[FIELD_COUNT], written[FIELD_COUNT];
};

static bool is_vector(uint8_t number) {
    return number >= FIRST_VECTOR;
}

static bool is_general(uint8_t number) {
    return number >= FIRST_GENERAL && number < FIRST_VECTOR;
}

static void sort_field(struct parts *parts, enum field field) {
    char letter = form_pattern(parts->shape->form)->letters[field];
    unsigned role = parts->shape->roles[field];
    unsigned number = register_in(parts->shape, parts->word, field);
    if (is_vector_letter(letter)) {
        bool is_short =
            field == FIELD_M && parts->form->notes & BY_ELEMENT && !bits_of(parts->word, 23, 1);
        bool keeps_half =
            letter == 'n' && bits_of(parts->word, 28, 3) % 2 == 0 && bits_of(parts->word, 30, 1);
        number = FIRST_VECTOR + field_of(parts->word, field) % (is_short ? 16 : 32);
        role = (letter == 's' || letter == 'a' || keeps_half ? ROLE_READ : 0) |
               (letter != 's' ? ROLE_WRITTEN : 0);
    } else if (number == REGISTER_ZERO) {
        role = 0;
    } else {
        number += FIRST_GENERAL;
    }
    parts->read[field] = role & ROLE_READ ? (uint8_t)number : NONE;
    parts->written[field] = role & ROLE_WRITTEN ? (uint8_t)number : TIMING_NO_RESULT;
}

static struct timing_op new_op(unsigned class, uint8_t result) {
    return (struct timing_op){.class = (uint8_t) class, .results = {result, TIMING_NO_RESULT}};
}

static void add_source(struct timing_op *op, uint8_t number) {
    unsigned place = 0;
    while (place < 2 && op->sources[place] != NONE && op->sources[place] != number)
        place++;
    if (number != NONE)
        op->sources[place] = number;
}

static struct timing_op operate(unsigned class, uint8_t result, uint8_t first, uint8_t second) {
    struct timing_op op = new_op(class, result);
    add_source(&op, first);
    add_source(&op, second);
    return op;
}

static struct timing_op memory_op(const struct parts *parts, enum timing_class class) {
    const struct shape *shape = parts->shape;
    struct timing_op op = new_op(class, TIMING_NO_RESULT);
    op.kind = class < TIMING_STORE ? TIMING_READS : TIMING_WRITES;
    op.sources[0] = parts->read[shape->addressing == ADDRESS_BLOCK ? FIELD_D : FIELD_N];
    op.sources[1] = shape->addressing == ADDRESS_INDEXED ? parts->read[FIELD_M] : NONE;
    if (class == TIMING_LOAD && shape->index_shift)
        op.class = TIMING_COMPLEX_LOAD;
    bool on_stack = op.sources[0] == SP && op.sources[1] == NONE;
    op.form =
        on_stack ? TIMING_STACK_FORM : (uint8_t)(1 + (op.sources[0] + 23 * op.sources[1]) % 255);
    return op;
}

/* The register that holds the second part of a transfer, if `first` holds the first. An operation
 * has room for two, so the last of a longer list stands for the rest. */
static uint8_t second_register(const struct parts *parts, const uint8_t numbers[FIELD_COUNT]) {
    if (parts->form->family < FAMILY_STRUCTURES || !is_vector(numbers[FIELD_D]))
        return numbers[FIELD_A];
    return (uint8_t)(FIRST_VECTOR +
                     (field_of(parts->word, FIELD_D) + structure_register_count(parts->word) - 1) %
                         32);
}

/* Whether the elements must be moved between lanes, as by all but a plain ld1 or st1. */
static bool shuffles(const struct parts *parts) {
    return parts->form->family == FAMILY_LANES ||
           (parts->form->family == FAMILY_STRUCTURES && !bits_of(parts->word, 12, 2));
}

/* A load or store unit takes 16 bytes at once, so a longer access occupies it again. */
static struct timing_op *add_second_turn(struct timing_op *op, const struct parts *parts) {
    if (parts->shape->traits.accesses[0].size > 16 && parts->shape->properties & SHAPE_VECTOR)
        *op++ = new_op(parts->form->class, TIMING_NO_RESULT);
    return op;
}

static struct timing_op *describe_load(struct timing_op *op, const struct parts *parts) {
    bool prefetches = parts->shape->traits.prefetches;
    op = add_second_turn(op, parts);
    *op = memory_op(parts, prefetches ? TIMING_LOAD : parts->form->class);
    if (shuffles(parts)) {
        op++->results[0] = PASSED;
        *op = operate(TIMING_SHUFFLE, TIMING_NO_RESULT, PASSED, parts->read[FIELD_D]);
    }
    op->results[0] = parts->written[FIELD_D];
    op->results[1] = second_register(parts, parts->written);
    return op + 1;
}

static struct timing_op *describe_store(struct timing_op *op, const struct parts *parts) {
    uint8_t data = parts->shape->addressing == ADDRESS_BLOCK ? NONE : parts->read[FIELD_D];
    uint8_t second = second_register(parts, parts->read);
    if (shuffles(parts) || (second != NONE && second != data)) {
        *op++ = operate(shuffles(parts) ? TIMING_SHUFFLE : TIMING_NOP, PASSED, data, second);
        data = PASSED;
    }
    op = add_second_turn(op, parts);
    *op = memory_op(parts, parts->form->class);
    op->sources[2] = data;
    return op + 1;
}

static struct timing_op *describe_atomic(struct timing_op *op, const struct parts *parts) {
    struct timing_op work =
        operate(TIMING_ATOMIC, PASSED, parts->read[FIELD_D], parts->read[FIELD_M]);
    work.results[1] = parts->written[parts->shape->kind == KIND_ATOMIC ? FIELD_D : FIELD_M];
    if (parts->shape->traits.accesses[0].reads) {
        *op = memory_op(parts, TIMING_LOAD);
        op++->results[0] = PASSED;
        add_source(&work, PASSED);
    }
    *op++ = work;
    *op = memory_op(parts, TIMING_STORE);
    op->sources[2] = PASSED;
    return op + 1;
}

static struct timing_op *describe_access(struct timing_op *op, const struct parts *parts) {
    const struct isa_traits *traits = &parts->shape->traits;
    op = traits->atomic               ? describe_atomic(op, parts)
         : traits->accesses[0].writes ? describe_store(op, parts)
                                      : describe_load(op, parts);
    if (parts->written[FIELD_N] != TIMING_NO_RESULT)
        *op++ = operate(TIMING_ADD_CONSTANT, parts->written[FIELD_N], parts->read[FIELD_N],
                        parts->read[FIELD_M]);
    return op;
}

static enum timing_exit exit_of(enum isa_ending ending) {
    static const uint8_t exits[ISA_END_GATHER + 1] = {
        [ISA_END_JUMP] = TIMING_JUMPS,
        [ISA_END_BRANCH] = TIMING_JUMPS,
        [ISA_END_CALL] = TIMING_CALLS,
        [ISA_END_INDIRECT_JUMP] = TIMING_JUMPS_INDIRECTLY,
        [ISA_END_INDIRECT_CALL] = TIMING_CALLS_INDIRECTLY,
        [ISA_END_RETURN] = TIMING_RETURNS,
        [ISA_END_SYSCALL] = TIMING_ENTERS_KERNEL,
    };
    return exits[ending];
}

/* It is orr of a vector register with itself. */
static bool is_vector_move(uint32_t word) {
    return (word & 0xbfe0fc00) == 0x0ea01c00 && field_of(word, FIELD_N) == field_of(word, FIELD_M);
}

static struct timing_op work_of(const struct parts *parts) {
    const struct shape *shape = parts->shape;
    struct timing_op work = new_op(parts->form->class, parts->written[FIELD_D]);
    for (enum field field = FIELD_D; field < FIELD_COUNT; field++)
        add_source(&work, parts->read[field]);
    for (uint32_t rest = shape->implied_reads; rest; rest &= rest - 1)
        add_source(&work, (uint8_t)(FIRST_GENERAL + __builtin_ctz(rest)));
    if (shape->implied_writes)
        work.results[0] = (uint8_t)(FIRST_GENERAL + __builtin_ctz(shape->implied_writes));
    if (shape->flags_read)
        add_source(&work, FLAGS);
    if (shape->flags_written)
        work.results[1] = FLAGS;
    if (is_vector_move(parts->word))
        work.class = TIMING_VECTOR_MOVE;
    work.exit = exit_of(shape->traits.ending);
    return work;
}

static struct timing_op *describe_work(struct timing_op *op, const struct parts *parts) {
    struct timing_op work = work_of(parts);
    uint8_t source = parts->read[FIELD_N], result = work.results[0];
    bool is_transfer = work.class == TIMING_TO_VECTOR || work.class == TIMING_FROM_VECTOR;
    if (parts->form->notes & MULTIPLY_ADDS && parts->read[FIELD_A] != NONE) {
        *op++ = operate(work.class, PASSED, source, parts->read[FIELD_M]);
        work = operate(TIMING_INTEGER, result, PASSED, parts->read[FIELD_A]);
    } else if (!is_transfer && is_general(source) && is_vector(result)) {
        *op++ = operate(TIMING_TO_VECTOR, PASSED, source, NONE);
        work = operate(work.class, result, PASSED, parts->read[FIELD_D]);
    } else if (!is_transfer && is_vector(source) && is_general(result)) {
        *op++ = operate(work.class, PASSED, source, NONE);
        work.class = TIMING_FROM_VECTOR;
        work.sources[0] = PASSED;
    }
    *op = work;
    return op + 1;
}

/* Only a plain comparison or test fuses. */
static bool may_fuse(const struct timing_op *op) {
    return op->class == TIMING_INTEGER && op->results[1] == FLAGS;
}

unsigned timing_describe(const uint8_t *code, unsigned size, unsigned instruction_count,
                         struct timing_op *ops) {
    struct timing_op *end = ops;
    bool has_called = false;
    for (unsigned index = 0; index < instruction_count; index++) {
        unsigned offset = index * INSTRUCTION_SIZE;
        struct parts parts = {.word = offset < size ? word_at(code + offset) : 0};
        struct timing_op *first = end;
        if (!(parts.shape = shape_find(parts.word))) {
            *end++ = new_op(TIMING_NOP, TIMING_NO_RESULT);
        } else if (parts.shape->kind == KIND_B_COND && index && may_fuse(end - 1)) {
            end[-1].class = TIMING_BRANCH;
            end[-1].exit = TIMING_JUMPS;
            continue;
        } else {
            parts.form = form_at(parts.shape->form);
            for (enum field field = FIELD_D; field < FIELD_COUNT; field++)
                sort_field(&parts, field);
            end = (parts.shape->addressing ? describe_access : describe_work)(end, &parts);
        }
        RUNTIME_CHECK(end - first <= TIMING_MAX_OPS_PER_INSTRUCTION);
        for (first->slots = 1; first < end; first++)
            first->instruction = (uint8_t)index;
        /* A block may go on into the stub that it calls, and then the stub's branch ends it. */
        if (has_called && end[-1].exit == TIMING_JUMPS_INDIRECTLY)
            end[-1].exit = TIMING_CALLS_INDIRECTLY;
        has_called |= end[-1].exit == TIMING_CALLS;
    }
    return (unsigned)(end - ops);
}
