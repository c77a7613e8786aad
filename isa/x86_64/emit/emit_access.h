/* Works out the addresses that instructions use, and probes or notes them. */
#pragma once

#include "isa/x86_64/emit/emitter.h"

static inline bool is_flat(const struct shape *shape, const struct memory_operand *operand) {
    return operand->segment == SEGMENT_FLAT && !(shape->properties & SHAPE_SHORT_ADDRESS);
}

static inline bool is_constant(const struct shape *shape, const struct memory_operand *operand) {
    return operand->base == X86_RIP && is_flat(shape, operand);
}

static inline uint64_t constant_address(const struct isa_instruction *instruction) {
    return instruction->address + instruction->traits->length + displacement_of(instruction);
}

/* Emits code that puts the operand's address into r9. With a segment it destroys r10 too. It leaves
 * the flags alone. */
void compute_address(struct emitter *e, const struct isa_instruction *instruction,
                     const struct memory_operand *operand);
/* Emits whatever probes or notes the plan wants before the instruction with this index runs. */
void watch_accesses(struct emitter *e, const struct isa_instruction *instruction, unsigned index);
