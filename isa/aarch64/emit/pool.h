/* Pools: small stretches of the hot code that hold constants and veneers.
 *
 * A conditional branch reaches 1 MiB at most, and some only 32 KiB, but cold code is much further
 * away. So such a branch goes to a veneer, a plain jump in a pool nearby. A pool is made in the
 * middle of whatever code first needs it, with a jump over it, and serves until it is full or too
 * far behind. All of these emit hot code, under the vm's lock. */
#pragma once

#include "isa/aarch64/emit/assemble.h"

/* A veneer knows the first branch that leads to it, so that patching can bypass it. */
struct veneer {
    uint32_t jump;
    int32_t branch; /* its distance in bytes */
};

/* Emits a branch to anywhere in the code cache, and returns its veneer. */
struct veneer *branch_far(struct isa_code *code, uint32_t test, const uint8_t *to);

/* Emits a branch to the cold code that is emitted next. */
static inline void branch_to_cold(struct isa_code *code, uint32_t test) {
    branch_far(code, test, code->cold);
}

/* Like move_constant, but always one instruction. */
void load_constant(struct isa_code *code, unsigned d, uint64_t value);
