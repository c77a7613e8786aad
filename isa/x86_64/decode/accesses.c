/* Works out what a string or gather instruction touched, from the registers that were noted before
 * it ran. Runs in the dispatcher, after the instruction. */
#include "isa/x86_64/decode/shape.h"
#include "isa/x86_64/emit/offsets.h"

unsigned isa_string_accesses(const struct isa_thread *thread, const struct isa_traits *instruction,
                             struct isa_run_of_accesses runs[ISA_MAX_ACCESSES]) {
    const struct shape *shape = shape_of(instruction);
    const struct isa_registers *registers = &thread->registers;
    uint64_t width = shape->properties & SHAPE_SHORT_ADDRESS ? UINT32_MAX : UINT64_MAX;
    uint64_t count = (registers->string_start[0] - registers->general[X86_RCX]) & width;
    for (unsigned i = 0; count && i < shape->detail; i++) {
        struct isa_access element = instruction->accesses[i];
        uint64_t address =
            registers->string_start[shape->accessed[i].base == X86_RSI ? 1 : 2] & width;
        if (shape->accessed[i].segment == SEGMENT_FS)
            address += registers->fs_base;
        if (registers->flags & FLAG_DIRECTION)
            address -= (count - 1) * element.size;
        runs[i] = (struct isa_run_of_accesses){address, count, element};
    }
    return count ? shape->detail : 0;
}

unsigned isa_gather_accesses(const struct isa_thread *thread, const struct isa_traits *instruction,
                             uint64_t addresses[ISA_MAX_LANES]) {
    const struct shape *shape = shape_of(instruction);
    const struct isa_registers *registers = &thread->registers;
    unsigned count = 0, element_size = instruction->accesses[0].size;
    for (unsigned lane = 0; lane < shape->detail; lane++) {
        bool is_active = shape->properties & SHAPE_EVEX
                             ? registers->gather_mask[lane / 8] >> lane % 8 & 1
                             : registers->gather_mask[(lane + 1) * element_size - 1] >> 7;
        int64_t index =
            read_signed(registers->gather_indices + lane * shape->index_size, shape->index_size);
        if (is_active)
            addresses[count++] =
                registers->gather_base + ((uint64_t)index << shape->operand.scale_log2);
    }
    return count;
}
