/* Multiplicative (Fibonacci) hashing, for all of the runtime. Multiplying by 2^n divided by the
 * golden ratio spreads nearby keys evenly over the top bits of the product. The assembly files
 * include this too. */
#pragma once

#define GOLDEN_RATIO_32 0x9e3779b1
#define GOLDEN_RATIO_64 0x9e3779b97f4a7c15

#ifndef __ASSEMBLER__
#include <stdint.h>

static inline uint32_t address_hash(uint64_t address) {
    return (uint32_t)(address * GOLDEN_RATIO_64 >> 32);
}
#endif
