/* The order in which the ways of a set, 16 at most, were last used. It is packed into one word, so
 * that the L1 and L2 models can update it without a loop. */
#pragma once

#include "isa/models/hints.h"

#include <stdint.h>

#define FIRST_ORDER UINT64_C(0xfedcba9876543210)

/* Moves a way to the front. An order has a way's number in each nibble, with the most recently used
 * lowest. Nibbles beyond the last way mean nothing. */
ALWAYS_INLINE uint64_t order_after_hit(uint64_t order, uint64_t way) {
    const uint64_t ones = UINT64_C(0x1111111111111111);
    uint64_t difference = order ^ ones * way;
    uint64_t place = (difference - ones) & ~difference & ones << 3;
    uint64_t moved = place ^ (place - 1); /* the way's nibble and all newer ones */
    return (order ^ ((order ^ order << 4) & moved)) | way;
}
