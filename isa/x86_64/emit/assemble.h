/* Just enough of an assembler for probes. Each function takes a cursor and returns it advanced;
 * with constant arguments they fold into a few stores. Up to seven bytes past the end may be
 * overwritten. Operands are in Intel order, destination first.
 *
 * Runs during translation, under the vm's lock. */
#pragma once

#include "isa/isa.h"
#include "isa/x86_64/emit/offsets.h"

#include <string.h>

#define EMITTER static inline __attribute__((always_inline)) uint8_t *

/* The use of registers in the code that is being emitted. A stolen register is one that generated
 * code uses for itself. */
extern struct emitting {
    uint8_t stolen;     /* a STOLEN_BIT for each register that the guest keeps in memory */
    uint8_t convention; /* enum x86_convention */
    bool has_base;      /* r8 points into the thread just now */
    bool has_cycles;    /* or it holds the second word of the totals */
} emitting;

struct address {
    uint8_t base, index, scale_log2;
    bool in_thread; /* relative to gs */
    int32_t displacement;
};

static inline struct address at(unsigned base, int32_t displacement) {
    return (struct address){base, X86_NO_REGISTER, 0, false, displacement};
}

static inline struct address at_sum(unsigned base, unsigned index) {
    return (struct address){base, index, 0, false, 0};
}

static inline struct address in_thread(size_t offset) {
    return (struct address){X86_NO_REGISTER, X86_NO_REGISTER, 0, true, (int32_t)offset};
}

static inline struct address in_thread_at(unsigned base, size_t offset) {
    return (struct address){base, X86_NO_REGISTER, 0, true, (int32_t)offset};
}

#define THREAD(field) in_thread(offsetof(struct isa_thread, field))

static inline struct address in_bank(uint32_t offset) {
    return in_thread(ISA_BANK_OFFSET + offset);
}

enum width { DWORD, QWORD };
enum condition { IF_ZERO = 4, IF_NOT_ZERO = 5, IF_ABOVE = 7, IF_SIGN = 8, IF_NO_SIGN = 9 };
enum arithmetic { ADD = 0, OR = 1, AND = 4, CMP = 7 };
enum { JUMP_SIZE = 5, BRANCH_SIZE = 6 };

static inline bool fits_8(int64_t value) {
    return value == (int8_t)value;
}

static inline bool fits_32(int64_t value) {
    return value == (int32_t)value;
}

EMITTER put(uint8_t *p, uint64_t value, unsigned size) {
    memcpy(p, &value, sizeof value);
    return p + size;
}

static inline unsigned high_bit(unsigned reg) {
    return reg >> 3 & 1; /* 0 for X86_NO_REGISTER */
}

EMITTER put_rex(uint8_t *p, enum width width, unsigned reg, unsigned index, unsigned base) {
    unsigned bits = width << 3 | high_bit(reg) << 2 | high_bit(index) << 1 | high_bit(base);
    return bits ? put(p, 0x40 | bits, 1) : p;
}

EMITTER put_address(uint8_t *p, unsigned reg, struct address address) {
    unsigned index = address.index == X86_NO_REGISTER ? 4 : address.index & 7;
    unsigned sib = address.scale_log2 << 6 | index << 3, field = (reg & 7) << 3;
    if (address.base == X86_NO_REGISTER)
        return put(p, (field | 4) | (sib | 5) << 8 | (uint64_t)(uint32_t)address.displacement << 16,
                   6);
    unsigned base = address.base & 7;
    unsigned mode = !address.displacement && base != 5 ? 0 : fits_8(address.displacement) ? 1 : 2;
    if (address.index != X86_NO_REGISTER || base == 4)
        p = put(p, (mode << 6 | field | 4) | (sib | base) << 8, 2);
    else
        p = put(p, mode << 6 | field | base, 1);
    return put(p, (uint32_t)address.displacement, mode * mode);
}

EMITTER memory_form(uint8_t *p, enum width width, uint16_t opcode, unsigned reg,
                    struct address address) {
    if (address.in_thread && address.base == X86_NO_REGISTER && emitting.has_base)
        address = at(X86_R8, address.displacement - THREAD_BASE);
    if (address.in_thread)
        p = put(p, 0x65, 1);
    p = put_rex(p, width, reg, address.index, address.base);
    return put_address(put(p, opcode, opcode > UINT8_MAX ? 2 : 1), reg, address);
}

EMITTER register_form(uint8_t *p, enum width width, uint8_t opcode, unsigned reg, unsigned other) {
    p = put_rex(p, width, reg, 0, other);
    return put(p, opcode | (0xc0 | (reg & 7) << 3 | (other & 7)) << 8, 2);
}

EMITTER load(uint8_t *p, unsigned reg, struct address address) {
    return memory_form(p, QWORD, 0x8b, reg, address);
}

EMITTER load_byte(uint8_t *p, unsigned reg, struct address address) {
    return memory_form(p, DWORD, 0xb60f, reg, address); /* movzx */
}

EMITTER store(uint8_t *p, struct address address, unsigned reg) {
    return memory_form(p, QWORD, 0x89, reg, address);
}

EMITTER lea(uint8_t *p, unsigned reg, struct address address) {
    return memory_form(p, QWORD, 0x8d, reg, address);
}

EMITTER move(uint8_t *p, unsigned to, unsigned from) {
    return register_form(p, QWORD, 0x8b, to, from);
}

/* At least five bytes long, and leaves the flags alone. */
EMITTER move_constant(uint8_t *p, unsigned reg, uint64_t value) {
    bool is_short = value == (uint32_t)value;
    p = put(put_rex(p, is_short ? DWORD : QWORD, 0, 0, reg), 0xb8 | (reg & 7), 1);
    return put(p, value, is_short ? 4 : 8);
}

EMITTER with_constant(uint8_t *p, enum width width, enum arithmetic operation, unsigned reg,
                      int32_t value) {
    p = register_form(p, width, fits_8(value) ? 0x83 : 0x81, operation, reg);
    return put(p, (uint32_t)value, fits_8(value) ? 1 : 4);
}

EMITTER add_from(uint8_t *p, unsigned reg, struct address address) {
    return memory_form(p, QWORD, 0x03, reg, address);
}

EMITTER add_to(uint8_t *p, struct address address, unsigned reg) {
    return memory_form(p, QWORD, 0x01, reg, address);
}

EMITTER increment(uint8_t *p, enum width width, struct address address) {
    return memory_form(p, width, 0xff, 0, address);
}

EMITTER compare(uint8_t *p, enum width width, struct address address, unsigned reg) {
    return memory_form(p, width, 0x39, reg, address);
}

/* Size is 1, 2 or 4 bytes. */
EMITTER compare_constant(uint8_t *p, unsigned size, struct address address, uint32_t value) {
    if (size == 2)
        p = put(p, 0x66, 1);
    return put(memory_form(p, DWORD, size == 1 ? 0x80 : 0x81, CMP, address), value, size);
}

EMITTER test(uint8_t *p, struct address address, unsigned reg) {
    return memory_form(p, QWORD, 0x85, reg, address);
}

EMITTER shift_right(uint8_t *p, enum width width, unsigned reg, unsigned count) {
    return put(register_form(p, width, 0xc1, 5, reg), count, 1);
}

EMITTER shift_left(uint8_t *p, enum width width, unsigned reg, unsigned count) {
    return put(register_form(p, width, 0xc1, 4, reg), count, 1);
}

EMITTER multiply_32(uint8_t *p, unsigned to, unsigned from, uint32_t factor) {
    return put(register_form(p, DWORD, 0x69, to, from), factor, 4);
}

EMITTER push(uint8_t *p, unsigned reg) {
    return put(put_rex(p, DWORD, 0, 0, reg), 0x50 | (reg & 7), 1);
}

EMITTER pop(uint8_t *p, unsigned reg) {
    return put(put_rex(p, DWORD, 0, 0, reg), 0x58 | (reg & 7), 1);
}

EMITTER push_constant(uint8_t *p, int32_t value) {
    return put(p, 0x68 | (uint64_t)(uint32_t)value << 8, 5);
}

EMITTER push_from(uint8_t *p, struct address address) {
    return memory_form(p, DWORD, 0xff, 6, address);
}

static inline uint64_t distance(const uint8_t *from, const uint8_t *to) {
    return (uint32_t)(to - from);
}

/* Whether a 32-bit displacement reaches the data from this place and from the next few
 * instructions. */
static inline bool is_nearby(const uint8_t *p, const void *data) {
    int64_t away = (int64_t)((uintptr_t)data - (uintptr_t)p);
    return fits_32(away) && fits_32(away - 64);
}

/* For data that lies within reach of the code. */
EMITTER nearby_form(uint8_t *p, enum width width, uint8_t opcode, unsigned reg, const void *data) {
    p = put(put_rex(p, width, reg, 0, 0), opcode | ((reg & 7) << 3 | 5) << 8, 2);
    return put(p, distance(p + 4, data), 4);
}

EMITTER jump(uint8_t *p, const uint8_t *to) {
    return put(p, 0xe9 | distance(p + JUMP_SIZE, to) << 8, JUMP_SIZE);
}

EMITTER jump_through(uint8_t *p, struct address address) {
    return memory_form(p, DWORD, 0xff, 4, address);
}

EMITTER call(uint8_t *p, const uint8_t *to) {
    return put(p, 0xe8 | distance(p + JUMP_SIZE, to) << 8, JUMP_SIZE);
}

EMITTER ret(uint8_t *p) {
    return put(p, 0xc3, 1);
}

EMITTER branch(uint8_t *p, unsigned condition, const uint8_t *to) {
    return put(p, 0x800f | condition << 8 | distance(p + BRANCH_SIZE, to) << 16, BRANCH_SIZE);
}

/* One instruction of one to five bytes that does nothing. */
EMITTER nop(uint8_t *p, unsigned size) {
    static const uint64_t forms[] = {0, 0x90, 0x9066, 0x001f0f, 0x00401f0f, 0x0000441f0f};
    return put(p, forms[size], size);
}

/* Pads so that the next bytes share a cache line, where one store can replace them atomically. */
EMITTER keep_in_line(uint8_t *p, unsigned size) {
    unsigned left = 64 - ((uintptr_t)p & 63);
    return left < size ? nop(p, left) : p;
}

/* These save and restore the arithmetic flags. Unlike pushf and popf they are fast, and need no
 * stack. They destroy r10, or the scratch register that is named. */
EMITTER save_flags_through(uint8_t *p, unsigned scratch) {
    p = move(p, scratch, X86_RAX);
    p = put(p, 0xc0900f9f, 4); /* lahf; seto al */
    p = memory_form(p, DWORD, 0x89, X86_RAX, THREAD(registers.saved_flags));
    return move(p, X86_RAX, scratch);
}

EMITTER save_flags(uint8_t *p) {
    return save_flags_through(p, X86_R10);
}

EMITTER restore_flags(uint8_t *p) {
    p = move(p, X86_R10, X86_RAX);
    p = memory_form(p, DWORD, 0x8b, X86_RAX, THREAD(registers.saved_flags));
    p = put(p, 0x9e7f04, 3); /* add al, 0x7f, which overflows if al is 1; sahf */
    return move(p, X86_RAX, X86_R10);
}
