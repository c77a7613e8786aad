/* An assembler for the few instructions that probes are made of. Each function writes at a cursor
 * and moves it on. None of these instructions changes the condition flags. */
#pragma once

#include "isa/aarch64/decode/shape.h"

typedef uint8_t **cursor;

enum {
    X0,
    X1,
    X2,
    X3,
    X4,
    X5,
    TOTALS = ARM_TOTALS,
    BANK = ARM_BANK,
    X16 = ARM_SCRATCH,
    X17,
    BASE = ARM_BASE,
    LINK = REGISTER_LINK,
    SP = REGISTER_SP,
    ZERO = REGISTER_ZERO,
};

/* The logarithm of a size in bytes. */
enum width { BYTE, HALF, WORD, DOUBLE };

enum {
    NOP = 0xd503201f,
    JUMP = 0x14000000,
    LOAD_LITERAL = 0x58000000, /* its displacement is like a conditional branch's */
    CLEAR_EXCLUSIVE = 0xd5033f5f,
    INSTRUCTION_BARRIER = 0xd5033fdf,
};
#define CALL UINT32_C(0x94000000)

static inline void put(cursor at, uint32_t word) {
    __builtin_memcpy(*at, &word, sizeof word);
    *at += sizeof word;
}

/* An instruction names both sp and the zero register as 31. */
static inline uint32_t encoded(unsigned n) {
    return n == ZERO ? SP : n;
}

static inline uint32_t fields(unsigned d, unsigned n, unsigned m) {
    return encoded(d) | encoded(n) << 5 | encoded(m) << 16;
}

static inline bool fits_signed(int64_t value, unsigned bits) {
    return (uint64_t)value + (UINT64_C(1) << (bits - 1)) < UINT64_C(1) << bits;
}

static inline uint32_t low_bits(int64_t value, unsigned bits) {
    return (uint32_t)value & ((1U << bits) - 1);
}

/* ---- Arithmetic ---- */

#define OP_ADD UINT32_C(0x8b000000)
#define OP_SUB UINT32_C(0xcb000000)
#define OP_AND UINT32_C(0x8a000000)
#define OP_ORR UINT32_C(0xaa000000)
#define OP_EOR UINT32_C(0xca000000)
#define OP_MUL UINT32_C(0x9b007c00)
/* These two take sp as their first operand, and the zero register only as their second. */
#define OP_ADD_EXTENDED UINT32_C(0x8b200000)
#define OP_SUB_FROM_SP UINT32_C(0xcb206000)

/* The 32-bit form of an operation or a test, which clears the upper half of its result. */
static inline uint32_t narrow(uint32_t operation) {
    return operation & INT32_MAX;
}

/* These two are added to an operation, and shift its second operand. */
static inline uint32_t shifted_left(unsigned amount) {
    return amount << 10;
}

static inline uint32_t shifted_right(unsigned amount) {
    return 1U << 22 | amount << 10;
}

enum extension { UXTH = 1, UXTW = 2, UXTX = 3 };

static inline uint32_t extended(enum extension extension, unsigned shift) {
    return (uint32_t)extension << 13 | shift << 10;
}

static inline void operate(cursor at, uint32_t operation, unsigned d, unsigned n, unsigned m) {
    put(at, operation | fields(d, n, m));
}

/* Adds a constant of less than 16 MiB either way, in two instructions at most. It takes sp. */
static inline void add_constant(cursor at, unsigned d, unsigned n, int64_t value) {
    uint32_t operation = value < 0 ? 0xd1000000 : 0x91000000;
    uint64_t size = value < 0 ? -(uint64_t)value : (uint64_t)value;
    RUNTIME_CHECK(size < 1 << 24 && n != ZERO);
    if (size >> 12) {
        put(at, operation | 1U << 22 | (uint32_t)(size >> 12) << 10 | fields(d, n, 0));
        n = d;
    }
    if (size % 4096 || n != d)
        put(at, operation | (uint32_t)(size % 4096) << 10 | fields(d, n, 0));
}

static inline void move(cursor at, unsigned d, unsigned n) {
    if (d == SP || n == SP)
        add_constant(at, d, n, 0);
    else if (d != n)
        operate(at, OP_ORR, d, ZERO, n);
}

/* How many instructions move_constant takes. */
static inline unsigned constant_length(uint64_t value) {
    unsigned length = !value;
    for (; value; value >>= 16)
        length += (uint16_t)value != 0;
    return length;
}

static inline void move_constant(cursor at, unsigned d, uint64_t value) {
    uint32_t operation = 0xd2800000; /* movz, and then movk */
    for (unsigned part = 0; part < 4; part++) {
        uint32_t bits = (uint16_t)(value >> 16 * part);
        if (!bits && (value || part))
            continue;
        put(at, operation | part << 21 | bits << 5 | encoded(d));
        operation = 0xf2800000;
    }
}

/* ubfx */
static inline void extract(cursor at, unsigned d, unsigned n, unsigned first, unsigned count) {
    RUNTIME_CHECK(count && first + count <= 64 && n != SP);
    put(at, 0xd3400000 | first << 16 | (first + count - 1) << 10 | fields(d, n, 0));
}

static inline void shift_right(cursor at, unsigned d, unsigned n, unsigned amount) {
    extract(at, d, n, amount, 64 - amount);
}

static inline void shift_left(cursor at, unsigned d, unsigned n, unsigned amount) {
    operate(at, OP_ORR | shifted_left(amount), d, ZERO, n);
}

static inline void set_bit(cursor at, unsigned d, unsigned n, unsigned bit) {
    put(at, 0xb2400000 | (64 - bit) % 64 << 16 | fields(d, n, 0));
}

static inline void and_field_guards(cursor at, unsigned d, unsigned n) {
    _Static_assert(ISA_FIELD_GUARDS == 0x8000800080008000, "the immediate below");
    put(at, 0x92018000 | fields(d, n, 0));
}

/* The processor ignores the top byte of an address, and so must the models. */
enum { ADDRESS_BITS = 56 };

static inline void line_of(cursor at, unsigned d, unsigned address) {
    extract(at, d, address, LINE_SHIFT, ADDRESS_BITS - LINE_SHIFT);
}

enum system_register { NZCV = 0x1b4200, TPIDR_EL0 = 0x1bd040 };

static inline void read_system(cursor at, unsigned d, enum system_register name) {
    put(at, 0xd5200000 | name | d);
}

static inline void write_system(cursor at, enum system_register name, unsigned n) {
    put(at, 0xd5000000 | name | n);
}

/* ---- Memory ---- */

struct address {
    unsigned base;
    int64_t offset;
};

static inline struct address from(unsigned base, int64_t offset) {
    return (struct address){base, offset};
}

static inline struct address in_thread(size_t offset) {
    return from(BASE, (int64_t)offset - ARM_THREAD_BASE);
}

#define THREAD(field) in_thread(offsetof(struct isa_thread, field))

static inline struct address in_bank(size_t offset) {
    return from(BANK, (int64_t)offset);
}

static inline bool is_scaled(enum width width, int64_t offset) {
    return !(offset & ~((int64_t)4095 << width));
}

/* Returns the same place in a form that one load or store can name, with the help of `scratch` if
 * it is far from its base. */
static inline struct address reach(cursor at, enum width width, struct address place,
                                   unsigned scratch) {
    if (is_scaled(width, place.offset) || fits_signed(place.offset, 9))
        return place;
    int64_t low = place.offset & 4095, high = place.offset - low;
    if (high > -(1 << 24) && high < 1 << 24) {
        add_constant(at, scratch, place.base, high);
    } else {
        RUNTIME_CHECK(high > 0 && scratch != place.base);
        move_constant(at, scratch, high);
        operate(at, OP_ADD, scratch, place.base, scratch);
    }
    return from(scratch, low);
}

enum direction { STORE, LOAD = 1 << 22 };

static inline void transfer(cursor at, enum direction direction, enum width width, unsigned t,
                            struct address place) {
    uint32_t word = 0x38000000 | (uint32_t)width << 30 | direction | fields(t, place.base, 0);
    if (is_scaled(width, place.offset)) {
        put(at, word | 1U << 24 | (uint32_t)(place.offset >> width) << 10);
        return;
    }
    RUNTIME_CHECK(fits_signed(place.offset, 9));
    put(at, word | low_bits(place.offset, 9) << 12);
}

static inline void load(cursor at, unsigned t, struct address place) {
    transfer(at, LOAD, DOUBLE, t, place);
}

static inline void store(cursor at, unsigned t, struct address place) {
    transfer(at, STORE, DOUBLE, t, place);
}

/* The offset in the register m is in bytes, or with `scales` in elements. */
static inline void transfer_indexed(cursor at, enum direction direction, enum width width,
                                    unsigned t, unsigned n, unsigned m, bool scales) {
    put(at,
        0x38206800 | (uint32_t)width << 30 | direction | (uint32_t)scales << 12 | fields(t, n, m));
}

/* How a pair's base register changes. */
enum indexing { IN_PLACE = 2 << 23, MOVES_BEFORE = 3 << 23, MOVES_AFTER = 1 << 23 };

static inline void transfer_pair(cursor at, enum direction direction, enum indexing indexing,
                                 unsigned first, unsigned second, struct address place) {
    RUNTIME_CHECK(place.offset % 8 == 0 && fits_signed(place.offset, 10));
    put(at, 0xa8000000 | indexing | direction | low_bits(place.offset / 8, 7) << 15 |
                encoded(second) << 10 | fields(first, place.base, 0));
}

static inline void load_pair(cursor at, unsigned first, unsigned second, struct address place) {
    transfer_pair(at, LOAD, IN_PLACE, first, second, place);
}

static inline void store_pair(cursor at, unsigned first, unsigned second, struct address place) {
    transfer_pair(at, STORE, IN_PLACE, first, second, place);
}

static inline void load_acquire(cursor at, unsigned t, unsigned n) {
    put(at, 0xc8dffc00 | fields(t, n, 0));
}

static inline void store_release(cursor at, unsigned t, unsigned n) {
    put(at, 0xc89ffc00 | fields(t, n, 0));
}

/* Adds a constant to a word of memory. It destroys x16 and x17, and returns the place as reached,
 * which x16 may be the base of. */
static inline struct address add_to_memory(cursor at, struct address place, int64_t amount) {
    place = reach(at, DOUBLE, place, X16);
    load(at, X17, place);
    add_constant(at, X17, X17, amount);
    store(at, X17, place);
    return place;
}

/* ---- Branches ---- */

static inline uint32_t jump_word(uint32_t operation, const uint8_t *site, const uint8_t *to) {
    RUNTIME_CHECK(fits_signed(to - site, 28));
    return operation | low_bits((to - site) / INSTRUCTION_SIZE, 26);
}

static inline void jump(cursor at, const uint8_t *to) {
    put(at, jump_word(JUMP, *at, to));
}

static inline void call(cursor at, const uint8_t *to) {
    put(at, jump_word(CALL, *at, to));
}

static inline void jump_to_register(cursor at, unsigned n) {
    put(at, 0xd61f0000 | n << 5);
}

static inline void call_register(cursor at, unsigned n) {
    put(at, 0xd63f0000 | n << 5);
}

static inline void return_to(cursor at, unsigned n) {
    put(at, 0xd65f0000 | n << 5);
}

/* A test is a conditional branch that lacks its displacement. */
static inline uint32_t if_zero(unsigned t) {
    return 0xb4000000 | encoded(t);
}

static inline uint32_t if_not_zero(unsigned t) {
    return 0xb5000000 | encoded(t);
}

static inline uint32_t if_clear(unsigned t, unsigned bit) {
    return 0x36000000 | bit / 32 << 31 | bit % 32 << 19 | t;
}

static inline uint32_t if_negative(unsigned t) {
    return if_clear(t, 63) | 1U << 24;
}

static inline unsigned displacement_bits(uint32_t test) {
    return (test & 0x7e000000) == 0x36000000 ? 14 : 19;
}

static inline uint32_t test_in(uint32_t branch) {
    return branch & ~(low_bits(-1, displacement_bits(branch)) << 5);
}

static inline uint32_t opposite(uint32_t test) {
    return test ^ (test >> 24 == 0x54 ? 1 : 1U << 24);
}

static inline bool test_reaches(uint32_t test, const uint8_t *site, const uint8_t *to) {
    return fits_signed(to - site, displacement_bits(test) + 2);
}

static inline uint32_t branch_word(uint32_t test, const uint8_t *site, const uint8_t *to) {
    RUNTIME_CHECK(test_reaches(test, site, to));
    return test | low_bits((to - site) / INSTRUCTION_SIZE, displacement_bits(test)) << 5;
}

static inline void branch(cursor at, uint32_t test, const uint8_t *to) {
    put(at, branch_word(test, *at, to));
}

/* A branch to code that is still to come. `land` then aims it at the cursor. */
static inline uint8_t *branch_ahead(cursor at, uint32_t test) {
    put(at, test);
    return *at - INSTRUCTION_SIZE;
}

static inline void land(cursor at, uint8_t *site) {
    branch(&site, word_at(site), *at);
}

/* A load of a constant that put_literal then places further on, where no code runs into it. */
static inline uint8_t *load_ahead(cursor at, unsigned d) {
    return branch_ahead(at, LOAD_LITERAL | d);
}

static inline void put_literal(cursor at, uint8_t *site, uint64_t value) {
    land(at, site);
    put(at, (uint32_t)value);
    put(at, (uint32_t)(value >> 32));
}
