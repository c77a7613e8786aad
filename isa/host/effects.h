/* What an instruction does to registers and memory, roughly, and in terms that fit any
 * architecture. It is enough to follow which values depend on which, but not to compute them: the
 * widths of registers are ignored, and most operations are only "light" or "heavy". */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Registers are numbers below EFFECT_REGISTERS. The others are the architecture's own. */
enum { EFFECT_NO_REGISTER, EFFECT_FLAGS, EFFECT_STACK_POINTER, EFFECT_REGISTERS = 72 };

enum { EFFECT_MAX_INPUTS = 6, EFFECT_MAX_OUTPUTS = 4, EFFECTS_PER_INSTRUCTION = 3 };

/* Stands for base + index * scale + constant or, if it has a size, for the memory there. So a plain
 * register is only a base, and an output is either that or memory. */
struct effect_operand {
    uint8_t base, index, scale;
    uint16_t memory_size;
    uint64_t constant;
};

enum effect_operation {
    EFFECT_COPY,
    EFFECT_ADD,       /* of all inputs */
    EFFECT_SUBTRACT,  /* the others from the first */
    EFFECT_LIGHT,     /* a comparison, shift or the like */
    EFFECT_HEAVY,     /* multiplication, division, and all on vectors or floating point */
    EFFECT_CONDITION, /* its inputs decide a conditional branch */
    EFFECT_CLOCK,
    EFFECT_PAUSE,       /* tells the core that the thread is only waiting */
    EFFECT_SYSTEM_CALL, /* its input is the call's number */
};

/* Every output gets the result. */
struct effect {
    enum effect_operation operation;
    uint8_t input_count, output_count;
    struct effect_operand inputs[EFFECT_MAX_INPUTS], outputs[EFFECT_MAX_OUTPUTS];
};

/* They happen in order. Where the instruction jumps to is not among them. */
struct effects {
    bool is_atomic;
    uint8_t count;
    struct effect each[EFFECTS_PER_INSTRUCTION];
};

/* Describes the first instruction of `code`, which lies at `address`. Returns false for what these
 * terms cannot express, such as an instruction that repeats, or that yields a random number. */
bool effects_describe(const uint8_t *code, size_t size, uint64_t address, struct effects *effects);
