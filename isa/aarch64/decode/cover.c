/* Finds the accesses of a block that need no probe, as isa/spans.h explains. Runs during
 * translation, under the vm's lock. */
#include "isa/aarch64/decode/shape.h"
#include "isa/spans.h"

static bool is_plain(const struct shape *shape) {
    return shape->traits.access_count && shape->kind == KIND_PLAIN &&
           shape->addressing >= ADDRESS_OFFSET && shape->addressing <= ADDRESS_POST_INDEX;
}

void isa_cover_accesses(struct isa_block *block) {
    /* These are too large to clear for each block. A span's offsets count from the value that its
     * base had when it began, and `moved` is how far write-back has taken the base since. */
    struct span spans[REGISTER_ZERO];
    int64_t moved[REGISTER_ZERO];
    uint32_t known = 0; /* the registers that have a span */
    for (struct isa_instruction *instruction = block->instructions;
         instruction < block->instructions + block->count; instruction++) {
        const struct shape *shape = shape_of(instruction->traits);
        if (!is_plain(shape)) {
            known &= known ? ~registers_written_by(instruction) : 0;
            continue;
        }
        uint32_t word = word_of(instruction);
        unsigned base = field_of(word, FIELD_N);
        bool is_known = known & 1U << base;
        int64_t before = is_known ? moved[base] : 0, after = before + displacement_of(instruction);
        int64_t offset = shape->addressing == ADDRESS_POST_INDEX ? before : after;
        struct span added = {{offset, instruction, 0},
                             {offset + shape->traits.accesses[0].size - 1, instruction, 0}};
        if (!is_known || !span_join(&spans[base], added, base == REGISTER_SP))
            spans[base] = added;
        moved[base] = shape->addressing == ADDRESS_OFFSET ? before : after;
        known |= 1U << base;
        for (enum field field = FIELD_D; field <= FIELD_A; field += FIELD_A)
            if (shape->roles[field] & ROLE_WRITTEN && field_of(word, field) != 31)
                known &= ~(1U << field_of(word, field));
    }
}
