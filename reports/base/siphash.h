/* SipHash-2-4, by Aumasson and Bernstein: a digest that cannot be computed without its key. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The key has 16 bytes. */
uint64_t siphash(const uint8_t *key, const void *bytes, size_t size);
