/* The numbers of a cost line as text, many times faster than printf. Each function returns the end
 * of its text, and may write up to 48 bytes past that. */
#pragma once

#include "reports/base/hash.h"
#include "reports/base/packed.h"

#include <endian.h>
#include <string.h>

enum { CACHE_BITS = 11 };

/* Most instructions cost the same as some other one, so the text of short packed values is
 * cached. */
struct cached_values {
    uint64_t packed[2];
    char text[47];
    uint8_t length;
};

struct values_cache {
    struct cached_values entries[1 << CACHE_BITS];
};

static inline char *format_long_decimal(char *out, uint64_t value) {
    char *end = out + 1;
    for (uint64_t rest = value; rest >= 10; rest /= 10)
        end++;
    for (char *digit = end; digit > out; value /= 10)
        *--digit = (char)('0' + value % 10);
    return end;
}

/* Most numbers are short, so those are formatted without a branch on their length. */
static inline char *format_decimal(char *out, uint64_t value) {
    if (value >= 10000)
        return format_long_decimal(out, value);
    uint32_t pairs = (uint32_t)value / 100 | (uint32_t)value % 100 << 16;
    uint32_t tens = pairs * 103 >> 10 & 0x000f000f, digits = tens | (pairs - 10 * tens) << 8;
    unsigned leading_zeros = (unsigned)__builtin_ctz(digits | 1 << 24) / 8;
    digits = htole32((digits | 0x30303030) >> 8 * leading_zeros);
    memcpy(out, &digits, sizeof digits);
    return out + sizeof digits - leading_zeros;
}

static inline char *format_hex(char *out, uint64_t value) {
    *out++ = '0';
    *out++ = 'x';
    for (int shift = (63 - __builtin_clzll(value | 1)) & ~3; shift >= 0; shift -= 4)
        *out++ = "0123456789abcdef"[value >> shift & 15];
    return out;
}

/* Zeros at the end are left out. */
static __attribute__((noinline, unused)) char *format_values(char *out, const uint8_t *packed) {
    static const char zeros[] = " 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0";
    uint64_t mask = packed_take_mask(&packed);
    if (!mask)
        out = mempcpy(out, zeros, 2);
    for (unsigned done = 0; mask; mask &= mask - 1) {
        unsigned event = (unsigned)__builtin_ctzll(mask);
        for (size_t filled = 0; filled <= 2 * (event - done); filled += sizeof zeros - 1)
            memcpy(out + filled, zeros, sizeof zeros - 1);
        out = format_decimal(out + 2 * (event - done) + 1, varint_take(&packed));
        done = event + 1;
    }
    *out = '\n';
    return out + 1;
}

static inline __attribute__((always_inline)) char *
format_cached_values(struct values_cache *cache, char *out, const uint8_t *packed) {
    static const uint8_t masks[32] = {255, 255, 255, 255, 255, 255, 255, 255,
                                      255, 255, 255, 255, 255, 255, 255, 255};
    uint64_t key[2], mask[2];
    if (*packed > sizeof key)
        return format_values(out, packed);
    memcpy(key, packed, sizeof key);
    memcpy(mask, masks + sizeof key - *packed, sizeof mask);
    key[0] &= mask[0];
    key[1] &= mask[1];
    struct cached_values *cached =
        &cache->entries[(key[0] + 31 * key[1]) * HASH_GOLDEN_RATIO >> (64 - CACHE_BITS)];
    if (cached->packed[0] == key[0] && cached->packed[1] == key[1]) {
        memcpy(out, cached->text, sizeof *cached - offsetof(struct cached_values, text));
        return out + cached->length;
    }
    char *end = format_values(out, packed);
    if (end <= out + sizeof cached->text) {
        memcpy(cached->packed, key, sizeof key);
        memcpy(cached->text, out, sizeof cached->text);
        cached->length = (uint8_t)(end - out);
    }
    return end;
}
