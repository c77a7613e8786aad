/* Reads instruction words, and prints a line for each: what our decoder says of it, a tab, and how
 * Capstone disassembles it. The first word is taken to be at address 0. It runs on any host. */
#include "isa/aarch64/decode/shape.h"

#include <capstone/capstone.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

void runtime_check_failed(const char *condition, const char *function) {
    fprintf(stderr, "%s: %s\n", function, condition);
    abort();
}

static void describe(const struct isa_instruction *instruction) {
    const struct shape *shape = shape_of(instruction->traits);
    const struct isa_traits *traits = instruction->traits;
    bool is_relative = shape->displacement >= DISPLACEMENT_26;
    printf("%u %u %d %d %d %d %d %d %d %" PRId64 " %d %d %d %d %d", registers_read_by(instruction),
           registers_written_by(instruction), shape->flags_read != 0, shape->flags_written != 0,
           traits->ending, traits->accesses[0].size, traits->accesses[0].reads,
           traits->accesses[0].writes, shape->addressing,
           is_relative ? (int64_t)relative_target_of(instruction) : displacement_of(instruction),
           shape->index_extension, shape->index_shift, !!(shape->properties & SHAPE_ACQUIRE),
           !!(shape->properties & SHAPE_RELEASE), traits->flops);
}

int main(void) {
    csh capstone;
    if (cs_open(CS_ARCH_ARM64, CS_MODE_LITTLE_ENDIAN, &capstone) != CS_ERR_OK)
        return 1;
    cs_insn *opinion = cs_malloc(capstone);
    uint8_t bytes[INSTRUCTION_SIZE];
    for (uint64_t address = 0; fread(bytes, sizeof bytes, 1, stdin); address += sizeof bytes) {
        const struct shape *shape = shape_find(word_at(bytes));
        if (shape)
            describe(&(struct isa_instruction){address, bytes, &shape->traits, 0, 0});
        putchar('\t');
        const uint8_t *next = bytes;
        if (cs_disasm_iter(capstone, &next, &(size_t){sizeof bytes}, &(uint64_t){address}, opinion))
            printf("%s %s", opinion->mnemonic, opinion->op_str);
        putchar('\n');
        if (isa_decoder_full())
            isa_forget_instructions();
    }
    cs_free(opinion, 1);
    return cs_close(&capstone);
}
