/* Keeps track of the guest's stolen registers while a block is being emitted.
 *
 * The guest's values of x14 to x18 live in memory. An instruction that names one is rewritten to
 * use a stand-in: x16, x17, or when those do not suffice a register that is borrowed from the guest
 * for that one instruction. What it writes is stored at once, so that memory is right whenever a
 * fault comes. */
#pragma once

#include "isa/aarch64/emit/routines.h"

enum { SCRATCH_COUNT = 2, NOTHING_HELD = ZERO };

struct emitter {
    struct isa_code *code;
    cursor at; /* the hot one */
    const struct isa_block_plan *plan;
    uint8_t held[SCRATCH_COUNT]; /* the stolen registers whose values x16 and x17 have */
    /* These sets of registers are for the instruction that is being emitted. */
    uint32_t busy, borrowed;
    uint8_t stand_ins[ARM_LAST_STOLEN + 1]; /* by stolen register */
};

#define STOLEN_SET ((2U << ARM_LAST_STOLEN) - (1U << ARM_FIRST_STOLEN))

static inline bool is_stolen(unsigned n) {
    return n >= ARM_FIRST_STOLEN && n <= ARM_LAST_STOLEN;
}

static inline struct address home_of(unsigned n) {
    return in_thread(offsetof(struct isa_thread, registers.general) + n * sizeof(uint64_t));
}

/* Call this once a probe has used x16 and x17. */
static inline void forget_scratch(struct emitter *e) {
    e->held[0] = e->held[1] = NOTHING_HELD;
}

/* Returns a register that has the guest's value of this one. It loads `scratch` if it must. */
unsigned guest_value(struct emitter *e, unsigned n, unsigned scratch);
/* Gives one of the guest's registers a constant value. */
void set_guest_register(struct emitter *e, unsigned d, uint64_t value);

/* The first of these loads stand-ins, and returns the instruction's word with those in its fields.
 * The last stores what it has written and gives back what was borrowed, and returns the state for
 * its mark. Between them, take_temporary gives a register that the instruction does not use. */
uint32_t begin_instruction(struct emitter *e, const struct shape *shape, uint32_t word);
unsigned take_temporary(struct emitter *e);
uint8_t end_instruction(struct emitter *e, const struct shape *shape, uint32_t word);

/* Returns a register, x16 or one of the guest's but never sp, that has the address of the
 * instruction's access. It may destroy x17. */
unsigned compute_address(struct emitter *e, const struct isa_instruction *instruction);
/* Puts that address in x16, without its tag. */
void compute_plain_address(struct emitter *e, const struct isa_instruction *instruction);

/* Emits the plan's probes or notes for the instruction's access. */
void watch_access(struct emitter *e, const struct isa_instruction *instruction, unsigned index);
/* Emits the probes of isa/data_probes.h. */
void emit_data_probes(struct emitter *e, const struct isa_instruction *instruction, unsigned index);
/* These two return the state for the instruction's mark. */
uint8_t emit_load_exclusive(struct emitter *e, const struct isa_instruction *instruction);
uint8_t emit_store_exclusive(struct emitter *e, const struct isa_instruction *instruction);
