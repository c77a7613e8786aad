/* Takes any bytes for AArch64 code, and checks what the runtime relies on the decoder for. */
#include "isa/aarch64/decode/form.h"
#include "isa/valgrind_view.h"

#include <string.h>

enum { ADDRESS = 0x10000000 };

struct text {
    const uint8_t *bytes;
    size_t size;
};

/* Wherever the block branches, it finds the rest of the input. */
static size_t read_rest(const struct isa_stub_source *source, void *to, uint64_t address,
                        size_t size) {
    const struct text *rest = source->context;
    (void)address;
    size = size < rest->size ? size : rest->size;
    memcpy(to, rest->bytes, size);
    return size;
}

static void check_instruction(const struct isa_instruction *instruction) {
    const struct shape *shape = shape_of(instruction->traits);
    struct shape fresh;
    RUNTIME_CHECK(shape_describe(&fresh, word_of(instruction)));
    RUNTIME_CHECK(fresh.form == shape->form && fresh.key == shape->key);
    unsigned size = shape->traits.accesses[0].size;
    RUNTIME_CHECK(size <= 1 << LINE_SHIFT && !size == !shape->traits.access_count);
    RUNTIME_CHECK(!shape->addressing == !(size || shape->traits.prefetches));

    struct valgrind_view view = isa_valgrind_view(instruction);
    for (unsigned i = 0; i < view.access_count; i++)
        RUNTIME_CHECK(view.accesses[i].size * view.accesses[i].count == size);
}

static void check_timing(const struct isa_block *block) {
    uint8_t code[ISA_MAX_BLOCK * INSTRUCTION_SIZE];
    struct timing_op ops[ISA_MAX_BLOCK * TIMING_MAX_OPS_PER_INSTRUCTION];
    memcpy(code, block->bytes, block->size);
    memcpy(code + block->size, block->stub_bytes, block->stub_size);
    unsigned count = timing_describe(code, block->size + block->stub_size, block->count, ops);
    unsigned accesses = 0;
    for (const struct timing_op *op = ops; op < ops + count; op++) {
        RUNTIME_CHECK(op->class <= TIMING_COMPLEX_LOAD && op->instruction < block->count);
        for (unsigned i = 0; i < 3; i++)
            RUNTIME_CHECK(op->sources[i] < TIMING_REGISTER_LIMIT &&
                          op->sources[i] != TIMING_NO_RESULT);
        for (unsigned i = 0; i < 2; i++)
            RUNTIME_CHECK(op->results[i] < TIMING_REGISTER_LIMIT &&
                          op->results[i] != TIMING_NO_SOURCE);
        accesses += op->kind != TIMING_WORKS;
    }
    for (unsigned i = 0; i < block->count; i++) {
        const struct isa_traits *traits = block->instructions[i].traits;
        accesses -= traits->accesses[0].reads + traits->accesses[0].writes + traits->prefetches;
    }
    RUNTIME_CHECK(count && !accesses);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static struct isa_block block;
    for (size_t at = 0; at < size;) {
        size_t available = size - at < ISA_MAX_BYTES ? size - at : ISA_MAX_BYTES;
        memcpy(block.bytes, data + at, available);
        if (isa_decoder_full())
            isa_forget_instructions();
        if (isa_decode(&block, ADDRESS + at, available) != ISA_DECODED) {
            at += INSTRUCTION_SIZE;
            continue;
        }
        RUNTIME_CHECK(block.size && block.size <= available);
        at += block.size;
        struct text rest = {data + at, size - at};
        if (block.ending == ISA_END_CALL || block.ending == ISA_END_JUMP)
            isa_absorb_stub(&block, &(struct isa_stub_source){size % 2, read_rest, &rest});
        isa_cover_accesses(&block);
        for (unsigned i = 0; i < block.count; i++) {
            check_instruction(&block.instructions[i]);
            (void)isa_named_address(&block, i);
        }
        check_timing(&block);
    }
    return 0;
}
