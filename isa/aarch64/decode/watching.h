/* Which stores the meter watches. See isa/meter.h. */
#pragma once

#include "isa/aarch64/decode/shape.h"

/* The field of the register that the instruction stores at Rn + plan->store_offset, or FIELD_COUNT
 * if it makes no such store. A compiler may have paired the store with a neighbour. */
static inline enum field watched_field_of(const struct isa_instruction *instruction,
                                          const struct isa_meter_plan *plan) {
    const struct shape *shape = shape_of(instruction->traits);
    struct isa_access access = shape->traits.accesses[0];
    bool is_pair = shape->properties & SHAPE_PAIR;
    if (shape->kind != KIND_PLAIN || !access.writes || shape->properties & SHAPE_VECTOR ||
        access.size != plan->store_size << is_pair ||
        (shape->addressing != ADDRESS_OFFSET && shape->addressing != ADDRESS_PRE_INDEX) ||
        field_of(word_of(instruction), FIELD_N) == REGISTER_SP)
        return FIELD_COUNT;
    int64_t place = plan->store_offset - displacement_of(instruction);
    return place == 0 ? FIELD_D : is_pair && place == plan->store_size ? FIELD_A : FIELD_COUNT;
}
