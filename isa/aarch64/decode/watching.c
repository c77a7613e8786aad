/* What the meter's tool asks about instructions. Runs during translation, under the vm's lock. */
#include "isa/aarch64/decode/watching.h"

bool isa_is_watched(const struct isa_instruction *instruction, const struct isa_meter_plan *plan) {
    return watched_field_of(instruction, plan) != FIELD_COUNT;
}

/* An address takes two instructions, which need not be neighbours: adrp gives its page, and add the
 * rest. The second is taken to name it. */
uint64_t isa_named_address(const struct isa_block *block, unsigned index) {
    const struct isa_instruction *instruction = &block->instructions[index];
    const struct shape *shape = shape_of(instruction->traits);
    uint32_t word = word_of(instruction);
    if (shape->displacement >= DISPLACEMENT_26)
        return shape->kind == KIND_LITERAL || shape->displacement_shift == 12
                   ? 0
                   : relative_target_of(instruction);
    if ((word & 0xffc00000) != 0x91000000) /* add of a 12-bit constant */
        return 0;
    while (instruction-- > block->instructions)
        if (registers_written_by(instruction) & 1U << field_of(word, FIELD_N))
            return shape_of(instruction->traits)->displacement_shift == 12
                       ? relative_target_of(instruction) + bits_of(word, 10, 12)
                       : 0;
    return 0;
}
