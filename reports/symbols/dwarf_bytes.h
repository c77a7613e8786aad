/* Reads DWARF's numbers and strings from a range of bytes. Past the end, everything is 0. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct bytes {
    const uint8_t *at, *end;
};

static inline size_t bytes_left(const struct bytes *bytes) {
    return (size_t)(bytes->end - bytes->at);
}

/* Splits off the next `size` bytes, or all that are left if there are fewer. */
static inline struct bytes bytes_take(struct bytes *bytes, uint64_t size) {
    const uint8_t *start = bytes->at;
    bytes->at += size < bytes_left(bytes) ? size : bytes_left(bytes);
    return (struct bytes){start, bytes->at};
}

static inline uint8_t bytes_u8(struct bytes *bytes) {
    return bytes->at < bytes->end ? *bytes->at++ : 0;
}

/* Reads a little-endian number of up to eight bytes. */
static inline uint64_t bytes_fixed(struct bytes *bytes, size_t size) {
    struct bytes field = bytes_take(bytes, size);
    uint64_t value = 0;
    if (bytes_left(&field) == size && size <= sizeof value)
        memcpy(&value, field.at, size);
    return value;
}

static inline uint64_t bytes_leb128(struct bytes *bytes, bool is_signed) {
    uint64_t value = 0;
    unsigned shift = 0;
    uint8_t byte;
    do {
        byte = bytes_u8(bytes);
        value |= (uint64_t)(byte & 0x7f) << (shift & 63);
        shift += 7;
    } while (byte & 0x80);
    if (is_signed && shift < 64)
        value -= (uint64_t)(byte & 0x40) << (shift - 6);
    return value;
}

static inline uint64_t bytes_unsigned(struct bytes *bytes) {
    return bytes_leb128(bytes, false);
}

/* Reads a signed LEB128 number, and returns it in two's complement. */
static inline uint64_t bytes_signed(struct bytes *bytes) {
    return bytes_leb128(bytes, true);
}

static inline const char *bytes_string(struct bytes *bytes) {
    const char *text = (const char *)bytes->at;
    while (bytes->at < bytes->end)
        if (!*bytes->at++)
            return text;
    return "";
}

/* Splits off an entry that begins with its length. Sets the size of offsets within it. */
static inline struct bytes bytes_take_entry(struct bytes *bytes, uint8_t *offset_size) {
    uint64_t length = bytes_fixed(bytes, 4);
    *offset_size = length == UINT32_MAX ? 8 : 4;
    return bytes_take(bytes, length == UINT32_MAX ? bytes_fixed(bytes, 8) : length);
}
