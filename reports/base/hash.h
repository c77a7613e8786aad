/* The constant of multiplicative (Fibonacci) hashing, for hosted code. */
#pragma once

#include <stdint.h>

/* 2^64 divided by the golden ratio. Multiplying by it mixes a key into the product's upper bits. */
#define HASH_GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)
