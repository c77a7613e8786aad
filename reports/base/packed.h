/* Packs a row of event values, most of which are 0, into few bytes. First comes the total size in
 * one byte (255 if it is larger). Then follow, as varints, a bit mask of the values that are not 0,
 * and those values. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { MAX_VARINT_SIZE = 10, PACKED_PADDING = 16 /* readable bytes after any packed values */ };

static inline uint8_t *varint_put(uint8_t *out, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        *out++ = (uint8_t)(value | 0x80);
    *out++ = (uint8_t)value;
    return out;
}

static inline uint64_t varint_take(const uint8_t **in) {
    uint64_t value = 0;
    for (unsigned shift = 0;; shift += 7) {
        uint8_t byte = *(*in)++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
}

static inline size_t packed_max_size(size_t count) {
    return 1 + (count + 1) * MAX_VARINT_SIZE;
}

/* Returns the end of the packed values. */
static inline uint8_t *packed_put(uint8_t *start, const uint64_t *values, size_t count) {
    uint64_t mask = 0;
    while (count--)
        mask = 2 * mask + (values[count] != 0);
    uint8_t *out = varint_put(start + 1, mask);
    for (; mask; mask &= mask - 1)
        out = varint_put(out, values[__builtin_ctzll(mask)]);
    *start = out - start < UINT8_MAX ? (uint8_t)(out - start) : UINT8_MAX;
    return out;
}

/* Returns the mask, and moves on to the first value. */
static inline uint64_t packed_take_mask(const uint8_t **in) {
    ++*in;
    return varint_take(in);
}

static inline void packed_add(const uint8_t *in, uint64_t *sums) {
    for (uint64_t mask = packed_take_mask(&in); mask; mask &= mask - 1)
        sums[__builtin_ctzll(mask)] += varint_take(&in);
}
