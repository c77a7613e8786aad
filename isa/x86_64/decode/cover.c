/* Finds the accesses of a block that need no probe, as isa/spans.h explains. Runs during
 * translation, under the vm's lock. */
#include "isa/spans.h"
#include "isa/x86_64/decode/shape.h"

static bool is_plain(const struct shape *shape, const struct memory_operand *operand) {
    return operand->base < X86_NO_REGISTER && operand->index == X86_NO_REGISTER &&
           operand->segment == SEGMENT_FLAT && !(shape->properties & SHAPE_SHORT_ADDRESS) &&
           shape->traits.ending != ISA_END_GATHER && !shape->traits.lanes;
}

void isa_cover_accesses(struct isa_block *block) {
    struct span spans[X86_NO_REGISTER]; /* too large to clear for each block */
    unsigned known = 0;                 /* the registers that have a span */
    int64_t pushed = 0;
    for (struct isa_instruction *instruction = block->instructions;
         instruction < block->instructions + block->count; instruction++) {
        const struct shape *shape = shape_of(instruction->traits);
        for (unsigned i = 0; i < shape->traits.access_count; i++) {
            const struct memory_operand *operand = &shape->accessed[i];
            if (!is_plain(shape, operand))
                continue;
            bool is_stack = operand->base == X86_RSP;
            int64_t offset = (operand->is_explicit ? displacement_of(instruction) : operand->bias) +
                             (is_stack ? pushed : 0);
            struct span added = {{offset, instruction, i},
                                 {offset + shape->traits.accesses[i].size - 1, instruction, i}};
            if (!(known & 1U << operand->base) ||
                !span_join(&spans[operand->base], added, is_stack))
                spans[operand->base] = added;
            known |= 1U << operand->base;
        }
        known &= ~shape->registers_written;
        pushed += shape->stack_step;
    }
}
