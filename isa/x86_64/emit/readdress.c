/* Re-encodes an instruction's memory operand. A copy of an instruction runs at another address, and
 * gs is the runtime's, so an operand that is relative to rip or gs cannot be copied as it is. Runs
 * during translation, under the vm's lock. */
#include "isa/x86_64/emit/readdress.h"

#include "isa/x86_64/decode/shape.h"
#include "isa/x86_64/emit/assemble.h"

enum { VEX2 = 0xc5, VEX3 = 0xc4, XOP = 0x8f, EVEX = 0x62 };
enum { REX = 0x40, REX_B = 1, REX_X = 2, INVERTED_B = 0x20, INVERTED_X = 0x40 };

static uint8_t *copy_range(uint8_t *p, const uint8_t *from, const uint8_t *end) {
    while (from < end)
        *p++ = *from++;
    return p;
}

uint8_t *readdress(uint8_t *p, const struct isa_instruction *instruction, unsigned base) {
    const struct shape *shape = shape_of(instruction->traits);
    const uint8_t *bytes = instruction->bytes, *opcode = bytes + shape->prefix_count;
    const uint8_t *modrm = bytes + shape->modrm_offset;

    /* The address is complete, so segment and address-size prefixes go. */
    unsigned rex = 0;
    for (const uint8_t *prefix = bytes; prefix < opcode; prefix++) {
        rex = (*prefix & 0xf0) == REX ? *prefix : 0; /* only the last prefix counts as REX */
        if (!rex && *prefix != 0x64 && *prefix != 0x65 && *prefix != 0x67)
            *p++ = *prefix;
    }

    if (*opcode == VEX2) {
        *p++ = VEX3;
        *p++ = (opcode[1] & 0x80) | INVERTED_X | 1;
        *p++ = opcode[1] & 0x7f;
        opcode += 2;
    } else if (*opcode == VEX3 || *opcode == EVEX || (*opcode == XOP && modrm != opcode + 1)) {
        *p++ = opcode[0];
        *p++ = (opcode[1] | INVERTED_X) & ~INVERTED_B;
        opcode += 2;
    } else if (high_bit(base)) {
        *p++ = REX | (rex & ~REX_X) | REX_B;
    }

    if (!shape->modrm_offset) { /* mov between the accumulator and an absolute address */
        *p++ = 0x88 | (*opcode & 1) | (~*opcode & 2);
        *p++ = base & 7;
        return p;
    }
    p = copy_range(p, opcode, modrm);
    *p++ = (*modrm & 0x38) | (base & 7);
    const uint8_t *rest = shape->displacement_size
                              ? bytes + shape->displacement_offset + shape->displacement_size
                              : modrm + 1 + ((*modrm & 7) == 4);
    return copy_range(p, rest, bytes + shape->traits.length);
}

static bool has_legacy_encoding(const struct isa_instruction *instruction) {
    const struct shape *shape = shape_of(instruction->traits);
    const uint8_t *opcode = instruction->bytes + shape->prefix_count;
    return *opcode != VEX2 && *opcode != VEX3 && *opcode != EVEX && *opcode != XOP &&
           (!shape->prefix_count || (opcode[-1] & (0xf0 | REX_X)) != (REX | REX_X));
}

uint8_t *readdress_in_place(uint8_t *p, const struct isa_instruction *instruction) {
    enum { SIB_FOLLOWS = 4, NO_BASE_OR_INDEX = 0x25 };
    const struct shape *shape = shape_of(instruction->traits);
    unsigned length = shape->traits.length, offset = shape->displacement_offset;
    int64_t address = (int64_t)instruction->address + length + displacement_of(instruction);
    int64_t displacement = address - (int64_t)(p + length);
    memcpy(p, instruction->bytes, 16);
    if (!fits_32(displacement)) {
        if (!fits_32(address) || length == MAX_INSTRUCTION_LENGTH ||
            !has_legacy_encoding(instruction))
            return NULL;
        p[offset - 1] = (p[offset - 1] & 0x38) | SIB_FOLLOWS;
        p[offset] = NO_BASE_OR_INDEX;
        memcpy(++p + offset, instruction->bytes + offset, 8);
        displacement = address;
    }
    memcpy(p + offset, &(int32_t){(int32_t)displacement}, sizeof(int32_t));
    return p + length;
}
