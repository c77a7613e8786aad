/* Computes SipHash-2-4. See siphash.h. */
#include "reports/base/siphash.h"

static uint64_t little_endian(const uint8_t *bytes, size_t size) {
    uint64_t word = 0;
    while (size--)
        word = word << 8 | bytes[size];
    return word;
}

static uint64_t rotate(uint64_t word, unsigned bits) {
    return word << bits | word >> (64 - bits);
}

static void half_round(uint64_t *a, uint64_t *b, uint64_t *c, uint64_t *d, unsigned b_bits,
                       unsigned d_bits) {
    *a += *b;
    *c += *d;
    *b = rotate(*b, b_bits) ^ *a;
    *d = rotate(*d, d_bits) ^ *c;
    *a = rotate(*a, 32);
}

static void absorb(uint64_t state[4], uint64_t word, int rounds) {
    state[3] ^= word;
    while (rounds--) {
        half_round(&state[0], &state[1], &state[2], &state[3], 13, 16);
        half_round(&state[2], &state[1], &state[0], &state[3], 17, 21);
    }
    state[0] ^= word;
}

uint64_t siphash(const uint8_t *key, const void *bytes, size_t size) {
    uint64_t low = little_endian(key, 8), high = little_endian(key + 8, 8);
    uint64_t state[4] = {low ^ 0x736f6d6570736575, high ^ 0x646f72616e646f6d,
                         low ^ 0x6c7967656e657261, high ^ 0x7465646279746573};
    const uint8_t *at = bytes;
    for (size_t words = size / 8; words--; at += 8)
        absorb(state, little_endian(at, 8), 2);
    absorb(state, little_endian(at, size % 8) | (uint64_t)size << 56, 2);
    state[2] ^= 0xff;
    absorb(state, 0, 4);
    return state[0] ^ state[1] ^ state[2] ^ state[3];
}
