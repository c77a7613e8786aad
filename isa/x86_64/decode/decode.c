/* Cuts guest code into blocks, and works out which flags are live in them. Instructions are looked
 * up in a hash table of the shapes seen so far (see shape.h). Runs under the vm's lock. */
#include "isa/hash.h"
#include "isa/x86_64/decode/flags_again.h"
#include "isa/x86_64/decode/shape.h"

#include <string.h>

enum { SHAPE_BITS = 17, MAX_SHAPES = 1 << SHAPE_BITS, FIRST_TABLE_BITS = 11 };

/* An entry of the hash table. The fingerprint means that a wrong shape is seldom looked at. The
 * length lets the next instruction be looked up while this one's shape is still on its way from
 * memory. */
struct entry {
    uint32_t shape : SHAPE_BITS, length : 4, fingerprint : 32 - SHAPE_BITS - 4;
};

static struct shape shapes[MAX_SHAPES];
static uint32_t shape_count;
static struct entry table[2 * MAX_SHAPES]; /* only as much is used as keeps it half empty */
static unsigned table_bits = FIRST_TABLE_BITS;

/* The length of an instruction's key is not known until it has been decoded, so it is guessed. This
 * holds the last length, apart from any SIB byte, for each pair of first bytes. */
enum { ENDS_IN_MODRM = 0x80 };
static uint8_t guesses[1 << 16];

bool isa_decoder_full(void) {
    return shape_count > MAX_SHAPES - 4 * ISA_MAX_BLOCK;
}

void isa_forget_instructions(void) {
    shape_count = 0;
    memset(table, 0, sizeof *table << table_bits);
}

/* Makes a key from the first bytes of an instruction. The key's last byte is its length, so that
 * trailing zero bytes make a difference. */
static inline struct shape_key key_of(const uint8_t *bytes, unsigned length) {
    struct shape_key key;
    memcpy(&key, bytes, sizeof key);
    uint64_t partial = (UINT64_C(1) << 8 * (length % 8)) - 1;
    key.high = (length < 8 ? 0 : key.high & partial) | (uint64_t)length << 56;
    key.low &= length < 8 ? partial : UINT64_MAX;
    return key;
}

static inline uint64_t hash_of(struct shape_key key) {
    return (key.low + key.high + (key.high >> 40)) * GOLDEN_RATIO_64;
}

static inline struct entry entry_for(uint64_t hash, uint32_t shape, unsigned length) {
    return (struct entry){shape, length, hash >> 32};
}

/* Returns an entry of length 0 if there is none. */
static inline struct entry find_entry(struct shape_key key) {
    uint64_t hash = hash_of(key);
    for (uint32_t slot = hash >> (64 - table_bits);; slot = (slot + 1) % (1U << table_bits)) {
        struct entry entry = table[slot];
        if (!entry.length ||
            (entry.fingerprint == entry_for(hash, 0, 0).fingerprint &&
             shapes[entry.shape].key.low == key.low && shapes[entry.shape].key.high == key.high))
            return entry;
    }
}

static struct entry add_entry(uint32_t shape) {
    uint64_t hash = hash_of(shapes[shape].key);
    uint32_t slot = hash >> (64 - table_bits);
    while (table[slot].length)
        slot = (slot + 1) % (1U << table_bits);
    return table[slot] = entry_for(hash, shape, shapes[shape].traits.length);
}

static void grow_table(void) {
    memset(table, 0, sizeof *table << table_bits++);
    for (uint32_t shape = 0; shape < shape_count; shape++)
        add_entry(shape);
}

/* No key is a prefix of another, so at most one length matches. */
static enum isa_decoded search(struct entry *entry, const uint8_t *bytes, size_t available) {
    for (unsigned length = 1; !entry->length && length <= MAX_INSTRUCTION_LENGTH; length++)
        *entry = find_entry(key_of(bytes, length));
    if (!entry->length) {
        RUNTIME_CHECK(shape_count < MAX_SHAPES);
        if (2 * shape_count == 1U << table_bits)
            grow_table();
        struct shape *shape = &shapes[shape_count];
        enum isa_decoded status = shape_describe(shape, bytes, available);
        if (status != ISA_DECODED)
            return status;
        shape->key = key_of(bytes, shape->key_length);
        *entry = add_entry(shape_count++);
    }
    const struct shape *shape = &shapes[entry->shape];
    guesses[bytes[0] << 8 | bytes[1]] =
        shape->modrm_offset ? (shape->modrm_offset + 1) | ENDS_IN_MODRM : shape->key_length;
    return ISA_DECODED;
}

static inline __attribute__((always_inline)) enum isa_decoded
look_up(struct entry *entry, const uint8_t *bytes, size_t available) {
    unsigned guess = guesses[bytes[0] << 8 | bytes[1]], length = guess & 15;
    unsigned modrm = bytes[(length - 1) & 15];
    length += guess / ENDS_IN_MODRM & ((modrm & 7) == 4) & (modrm < 0xc0);
    *entry = find_entry(key_of(bytes, length));
    if (!entry->length) {
        struct entry found = {0};
        enum isa_decoded status = search(&found, bytes, available);
        if (status != ISA_DECODED)
            return status;
        *entry = found;
    }
    return entry->length > available ? ISA_TRUNCATED : ISA_DECODED;
}

enum isa_decoded shape_find(const struct shape **shape, const uint8_t *bytes, size_t available) {
    struct entry entry;
    enum isa_decoded status = look_up(&entry, bytes, available);
    *shape = &shapes[entry.shape];
    return status;
}

enum isa_decoded isa_decode(struct isa_block *block, uint64_t address, size_t available) {
    const struct shape *shape = NULL;
    uint32_t size = 0, count = 0, properties = 0;
    do {
        struct entry entry;
        enum isa_decoded status = look_up(&entry, block->bytes + size, available - size);
        if (status != ISA_DECODED && !count)
            return status;
        if (status != ISA_DECODED)
            break; /* it is the next block's problem, should execution get that far */
        shape = &shapes[entry.shape];
        block->instructions[count++] =
            (struct isa_instruction){address + size, block->bytes + size, &shape->traits, 0, 0};
        size += entry.length;
        properties |= shape->properties;
    } while (shape->traits.ending == ISA_END_NEXT && !(properties & SHAPE_STOPS) &&
             count < ISA_MAX_INSTRUCTIONS);

    RUNTIME_CHECK(size <= ISA_MAX_BYTES);
    block->address = address;
    block->next = address + size;
    block->size = size;
    block->count = count;
    block->stub_count = block->stub_size = 0;
    block->ending = shape->traits.ending;
    block->switches_stack = properties & SHAPE_LOADS_SP;
    bool is_direct = block->ending >= ISA_END_JUMP && block->ending <= ISA_END_CALL;
    block->target = is_direct ? block->next + immediate_of(&block->instructions[count - 1]) : 0;
    return ISA_DECODED;
}

/* Code cannot be decoded backwards, so this tries each length that a call can have. */
bool isa_may_end_in_call(const uint8_t bytes[8]) {
    enum { DIRECT_CALL = 0xe8, INDIRECT = 0xff, CALL_EXTENSION = 2, HAS_SIB = 4, NO_BASE = 5 };
    for (unsigned length = 2; length <= 7; length++) {
        const uint8_t *call = bytes + 8 - length;
        unsigned mode = call[1] >> 6, base = call[1] & 7;
        bool has_sib = mode != 3 && base == HAS_SIB;
        base = has_sib && length > 2 ? call[2] & 7 : base;
        unsigned displacement = mode == 1 ? 1 : mode == 2 || (!mode && base == NO_BASE) ? 4 : 0;
        if (call[0] == INDIRECT && (call[1] >> 3 & 7) == CALL_EXTENSION &&
            length == 2 + has_sib + displacement)
            return true;
    }
    return bytes[3] == DIRECT_CALL;
}

bool isa_passes_flags_on(const struct isa_block *block) {
    uint8_t untouched = LIVE_ALL;
    for (unsigned i = 0; i < block->count; i++)
        untouched &= ~shape_of(block->instructions[i].traits)->flags_written;
    return untouched;
}

bool isa_overwrites_flags(const uint8_t *bytes, size_t available, bool precise) {
    for (uint8_t unknown = LIVE_ALL; unknown;) {
        const struct shape *shape;
        if (shape_find(&shape, bytes, available) != ISA_DECODED ||
            shape->traits.ending != ISA_END_NEXT ||
            flags_read_by(&(struct isa_instruction){.bytes = bytes, .traits = &shape->traits}) &
                unknown ||
            (precise && shape->properties & SHAPE_MAY_FAULT))
            return false;
        unknown &= ~shape->flags_written;
        bytes += shape->traits.length;
        available -= shape->traits.length;
    }
    return true;
}

void isa_analyse(struct isa_block *block, bool precise, bool live_at_end) {
    block->flags_source =
        isa_is_indirect(block->ending) && live_at_end ? find_flags_source(block) : NULL;
    uint8_t live = block->final_flags = live_at_end && !block->flags_source ? LIVE_ALL : 0;
    for (unsigned i = block->count; i--;) {
        struct isa_instruction *instruction = &block->instructions[i];
        const struct shape *shape = shape_of(instruction->traits);
        live = (live & ~shape->flags_written) | flags_read_by(instruction);
        if (precise && shape->properties & SHAPE_MAY_FAULT)
            live = LIVE_ALL;
        instruction->live_flags = live;
    }
    block->needs_flags = live;
}
