/* Recognises stubs: the few instructions that stand between a branch and its real target.
 *
 * An entry of a PLT jumps through a slot, and may check the signature of what that holds.
 *
 *     [bti c]  adrp x16, page  ldr x17, [x16, slot]  add x16, x16, slot  [autia1716]  br x17
 *
 * A linker adds a veneer where a branch cannot reach its target.
 *
 *     adrp x16, page  add x16, x16, offset  br x16
 *     ldr x16, literal  [adr x17, .  add x16, x16, x17]  br x16
 *
 * Runs during translation, under the vm's lock. */
#include "isa/aarch64/decode/shape.h"

struct step {
    uint32_t fixed, value;
    bool is_optional;
};

// clang-format off
static const struct step plt_entry[] = {
    {0xffffffff, 0xd503245f, true},  /* bti c */
    {0x9f00001f, 0x90000010, false}, /* adrp x16 */
    {0xffc003ff, 0xf9400211, false}, /* ldr x17, [x16, slot] */
    {0xffc003ff, 0x91000210, true},  /* add x16, x16, slot */
    {0xffffffbf, 0xd503219f, true},  /* autia1716 or autib1716 */
    {0xffffffff, 0xd61f0220, false}, /* br x17 */
    {0},
};
static const struct step near_veneer[] = {
    {0x9f00001f, 0x90000010, false}, /* adrp x16 */
    {0xffc003ff, 0x91000210, false}, /* add x16, x16, offset */
    {0xffffffff, 0xd61f0200, false}, /* br x16 */
    {0},
};
static const struct step far_veneer[] = {
    {0xffffff1f, 0x58000010, false}, /* ldr x16, a literal close by */
    {0xffffffff, 0x10000011, true},  /* adr x17, . */
    {0xffffffff, 0x8b110210, true},  /* add x16, x16, x17 */
    {0xffffffff, 0xd61f0200, false}, /* br x16 */
    {0},
};
// clang-format on

_Static_assert(sizeof plt_entry / sizeof *plt_entry - 1 <= ISA_MAX_STUB, "a stub must fit");

/* Returns how many of the instructions the steps take, or 0 if they do not match. */
static unsigned follow(const struct step *step, const uint8_t *bytes, size_t available) {
    size_t size = 0;
    for (; step->fixed; step++) {
        if (size + INSTRUCTION_SIZE <= available &&
            (word_at(bytes + size) & step->fixed) == step->value)
            size += INSTRUCTION_SIZE;
        else if (!step->is_optional)
            return 0;
    }
    return (unsigned)size / INSTRUCTION_SIZE;
}

/* Copies the stub at this address, and returns its number of instructions or 0. */
static unsigned read_stub(const struct isa_stub_source *source, uint64_t address, uint8_t *bytes) {
    size_t available =
        source->read(source, bytes, address, (size_t)ISA_MAX_STUB * INSTRUCTION_SIZE);
    if (source->is_in_plt)
        return follow(plt_entry, bytes, available);
    unsigned count = follow(near_veneer, bytes, available);
    return count ? count : follow(far_veneer, bytes, available);
}

bool isa_is_stub(uint64_t address, const struct isa_stub_source *source) {
    uint8_t bytes[ISA_MAX_STUB * INSTRUCTION_SIZE];
    return read_stub(source, address, bytes);
}

void isa_absorb_stub(struct isa_block *block, const struct isa_stub_source *source) {
    RUNTIME_CHECK(block->ending == ISA_END_CALL || block->ending == ISA_END_JUMP);
    RUNTIME_CHECK(block->count <= ISA_MAX_INSTRUCTIONS);
    block->stub_count = read_stub(source, block->target, block->stub_bytes);
    block->stub_size = block->stub_count * INSTRUCTION_SIZE;
    for (unsigned offset = 0; offset < block->stub_size; offset += INSTRUCTION_SIZE) {
        const uint8_t *bytes = block->stub_bytes + offset;
        const struct shape *shape = shape_find(word_at(bytes));
        RUNTIME_CHECK(shape);
        block->instructions[block->count++] =
            (struct isa_instruction){block->target + offset, bytes, &shape->traits, 0, 0};
    }
    if (block->stub_count)
        block->ending =
            block->ending == ISA_END_CALL ? ISA_END_INDIRECT_CALL : ISA_END_INDIRECT_JUMP;
}
