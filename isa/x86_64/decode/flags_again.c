/* Recomputes the flags after an indirect branch; see flags_again.h. A comparison is simply
 * repeated, a logical operation's result is tested, and an addition or subtraction is undone and
 * done again. Runs during translation, under the vm's lock. */
#include "isa/x86_64/decode/flags_again.h"

#include "isa/x86_64/decode/shape.h"
#include "isa/x86_64/emit/assemble.h"

enum { SUB = 5, XOR = 6, TEST = 8 }; /* beside enum arithmetic */
enum { TEST_OPCODE = 0x85, SHORT_CONSTANT_OPCODE = 0x83, CONSTANT_OPCODE = 0x81 };

/* Arithmetic on a 32-bit or 64-bit register, with another or with a constant. */
struct operation {
    unsigned kind, destination, source;
    enum width width;
};

static bool read_operation(const struct isa_instruction *instruction, struct operation *result) {
    const struct shape *shape = shape_of(instruction->traits);
    const uint8_t *bytes = instruction->bytes;
    unsigned rex = (bytes[0] & 0xf0) == 0x40 ? *bytes++ : 0, opcode = bytes[0], modrm = bytes[1];
    unsigned reg = (modrm >> 3 & 7) | (rex & 4) << 1, other = (modrm & 7) | (rex & 1) << 3;
    enum width width = rex & 8 ? QWORD : DWORD;
    if (opcode == TEST_OPCODE)
        *result = (struct operation){TEST, other, reg, width};
    else if (opcode == CONSTANT_OPCODE || opcode == SHORT_CONSTANT_OPCODE)
        *result = (struct operation){reg & 7, other, X86_NO_REGISTER, width};
    else if ((opcode & 0xc5) == 1)
        *result = (struct operation){opcode >> 3, opcode & 2 ? reg : other,
                                     opcode & 2 ? other : reg, width};
    else
        return false;
    return modrm >= 0xc0 && !shape->stolen_used && !shape->flags_read;
}

static bool is_logical(struct operation operation) {
    return operation.kind == AND || operation.kind == OR || operation.kind == XOR;
}

static bool can_be_repeated(const struct isa_instruction *instruction, unsigned overwritten) {
    struct operation operation;
    if (!read_operation(instruction, &operation) || overwritten >> operation.destination & 1)
        return false;
    return is_logical(operation) ||
           (!(overwritten >> operation.source & 1) &&
            (operation.kind >= CMP || operation.source != operation.destination));
}

const struct isa_instruction *find_flags_source(const struct isa_block *block) {
    unsigned overwritten = 1U << X86_RSP;
    for (unsigned i = block->count; i--;) {
        const struct isa_instruction *instruction = &block->instructions[i];
        const struct shape *shape = shape_of(instruction->traits);
        if (shape->flags_written)
            return can_be_repeated(instruction, overwritten) ? instruction : NULL;
        if (shape->properties & SHAPE_CLIPS_STATE) /* even traced code would lose them there */
            return NULL;
        overwritten |= shape->registers_written;
    }
    return NULL;
}

static uint8_t *emit_operation(uint8_t *p, unsigned kind, struct operation operation,
                               int32_t constant) {
    if (operation.source == X86_NO_REGISTER)
        return with_constant(p, operation.width, (enum arithmetic)kind, operation.destination,
                             constant);
    return register_form(p, operation.width, kind == TEST ? TEST_OPCODE : kind << 3 | 1,
                         operation.source, operation.destination);
}

uint8_t *emit_flags_again(uint8_t *p, const struct isa_instruction *source) {
    struct operation operation = {0};
    int32_t constant = (int32_t)immediate_of(source);
    bool is_repeatable = read_operation(source, &operation);
    RUNTIME_CHECK(is_repeatable);
    if (is_logical(operation))
        return register_form(p, operation.width, TEST_OPCODE, operation.destination,
                             operation.destination);
    if (operation.kind == ADD || operation.kind == SUB)
        p = emit_operation(p, ADD + SUB - operation.kind, operation, constant);
    return emit_operation(p, operation.kind, operation, constant);
}
