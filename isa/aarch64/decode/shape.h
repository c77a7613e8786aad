/* The shape of an instruction: all that follows from its opcode bits.
 *
 * Instructions that differ only in their registers and immediates share a shape, and the functions
 * here read those from the instruction's word. An emulated instruction's shape has the whole word.
 * What the decoder does not know is ISA_INVALID: SVE, SME, MTE, MOPS and privileged code. */
#pragma once

#include "isa/isa.h"

enum { INSTRUCTION_SIZE = 4 };

/* The condition flags, in the order that they have in NZCV's top four bits. */
enum { LIVE_V = 1, LIVE_C = 2, LIVE_Z = 4, LIVE_N = 8, LIVE_ALL = 15 };

/* In a set of registers, bit 31 is sp. The zero register is in no set. */
enum { REGISTER_LINK = 30, REGISTER_SP = 31, REGISTER_ZERO = 32 };

/* The four places where a word can name a register, each five bits wide. */
enum field {
    FIELD_D, /* bit 0: Rd or Rt */
    FIELD_N, /* bit 5: Rn, which is the base of every address */
    FIELD_A, /* bit 10: Ra or Rt2 */
    FIELD_M, /* bit 16: Rm or Rs */
    FIELD_COUNT
};

/* What an instruction does with the general register in a field. It is 0 if the field holds
 * anything else. A write of part of a register, as by movk, is a read too. */
enum role {
    ROLE_READ = 1,
    ROLE_WRITTEN = 2,
    ROLE_SP = 4,   /* 31 means sp here, and not the zero register */
    ROLE_PAIR = 8, /* the register is even, and the next one has the same role (casp) */
};

/* How the address of an access, a prefetch or a cache operation is formed. Where the base is
 * written back, its role says so. */
enum addressing {
    ADDRESS_NONE,
    ADDRESS_OFFSET,        /* Rn + displacement_of, which may be 0 */
    ADDRESS_PRE_INDEX,     /* likewise, and Rn becomes the address */
    ADDRESS_POST_INDEX,    /* Rn, which then grows by displacement_of */
    ADDRESS_POST_REGISTER, /* Rn, which then grows by Rm */
    ADDRESS_INDEXED,       /* Rn + (Rm extended by index_extension, << index_shift) */
    ADDRESS_LITERAL,       /* relative_target_of */
    ADDRESS_BLOCK,         /* Rt, rounded down to the access's size (dc zva) */
};

/* The instructions that cannot simply be copied, or that someone must recognise. */
enum kind {
    KIND_PLAIN,
    KIND_ADR,     /* adr and adrp: Rd = relative_target_of */
    KIND_LITERAL, /* ldr, ldrsw or prfm of a literal: see literal_as_based */

    KIND_B,         /* b and bl, to relative_target_of */
    KIND_B_COND,    /* the condition is in the word's low four bits */
    KIND_CBZ,       /* and cbnz; bit 24 inverts it */
    KIND_TBZ,       /* and tbnz; bit 24 inverts it */
    KIND_BR,        /* br, blr and ret, to Rn */
    KIND_BR_SIGNED, /* braa, blraa, retaa and their like: see signed_branch_of */

    /* These four take `traits.accesses[0].size` bytes in all. With SHAPE_PAIR, half is in Rt and
     * half in Rt2, or for casp in the next register. */
    KIND_LOAD_EXCLUSIVE,
    KIND_STORE_EXCLUSIVE, /* the status goes to Rs */
    KIND_COMPARE_AND_SWAP,
    KIND_ATOMIC, /* swp, ldadd and their like */
    KIND_CLEAR_EXCLUSIVE,

    /* ldraa and ldrab authenticate Rn with a modifier of zero before they add the displacement, so
     * a probe must strip the signature from the base. */
    KIND_LOAD_SIGNED,
    KIND_ZERO_BLOCK,       /* dc zva, taken to write 64 bytes */
    KIND_DATA_MAINTENANCE, /* ic ivau, dc cvau and their like; they count as no access */
    KIND_LANDING_PAD,      /* bti */
    KIND_SYSTEM_REGISTER,  /* an mrs or msr that can be copied: NZCV, FPCR, TPIDR_EL0 and others */
    KIND_SYSTEM_CALL,      /* svc */
    KIND_TRAP,             /* brk; udf and hlt are ISA_INVALID */
    KIND_EMULATED,         /* see enum emulation */
};

/* Why an instruction ends its block with ISA_END_EMULATED. Its word is the shape's key. */
enum emulation {
    EMULATE_NOTHING,
    /* mrs of CTR_EL0, or of a register that the kernel emulates (MIDR_EL1, ID_AA64...). */
    EMULATE_READ_IDENTITY,
    EMULATE_REQUEST, /* orr x10, x10, x10: see isa/client_request.h */
    /* The rest are emulated only after shape_emulate_sources. */
    EMULATE_READ_COUNTER,   /* mrs of CNTVCT_EL0 or CNTVCTSS_EL0 */
    EMULATE_READ_FREQUENCY, /* mrs of CNTFRQ_EL0 */
    EMULATE_READ_RANDOM,    /* mrs of RNDR or RNDRRS, which also sets the flags */
    EMULATE_PAUSE,          /* yield, wfe and isb */
};

enum shape_property {
    SHAPE_MAY_FAULT = 1 << 0,
    SHAPE_STOPS = 1 << 1,   /* it always traps, so what follows may not be code */
    SHAPE_ACQUIRE = 1 << 2, /* these two give an access's ordering */
    SHAPE_RELEASE = 1 << 3,
    SHAPE_PAIR = 1 << 4,   /* it loads or stores two registers */
    SHAPE_VECTOR = 1 << 5, /* it loads or stores vector registers */
};

/* Where a word keeps its displacement, which is then shifted left by displacement_shift. */
enum displacement {
    DISPLACEMENT_NONE,
    DISPLACEMENT_UNSIGNED_12, /* at bit 10 */
    DISPLACEMENT_9,           /* at bit 12 */
    DISPLACEMENT_7,           /* at bit 15 */
    DISPLACEMENT_10,          /* at bit 12, with the sign in bit 22 */
    DISPLACEMENT_SIZE,        /* it is the access's size */
    DISPLACEMENT_26,          /* at bit 0; this and the rest are relative to the instruction */
    DISPLACEMENT_19,          /* at bit 5 */
    DISPLACEMENT_14,          /* at bit 5 */
    DISPLACEMENT_ADR,
};

struct shape {
    struct isa_traits traits; /* first, so that either pointer gives the other */
    uint8_t kind;             /* enum kind */
    uint8_t emulation;        /* enum emulation */
    uint8_t properties;
    uint8_t roles[FIELD_COUNT];
    uint8_t flags_read, flags_written;
    uint8_t addressing;                       /* enum addressing */
    uint8_t displacement, displacement_shift; /* enum displacement */
    /* The extension is as add (extended register) encodes it: 2 uxtw, 3 lsl, 6 sxtw, 7 sxtx. */
    uint8_t index_extension, index_shift;
    uint16_t form; /* its row in the decoder's table */
    /* The registers that it uses without naming them. They can be only x16, x17, x30 and sp. */
    uint32_t implied_reads, implied_writes;
    uint32_t key; /* the word, with the bits that do not matter to the shape cleared */
};

static inline const struct shape *shape_of(const struct isa_traits *traits) {
    return (const struct shape *)traits;
}

/* Returns NULL for a word that is no instruction that we handle. It needs the vm's lock. */
const struct shape *shape_find(uint32_t word);
/* The same without the table of shapes, so it needs no lock. */
bool shape_describe(struct shape *shape, uint32_t word);
/* For isa_replace_sources. Call it before any decoding. */
void shape_emulate_sources(void);

static inline uint32_t word_at(const uint8_t *bytes) {
    uint32_t word;
    __builtin_memcpy(&word, bytes, sizeof word);
    return word;
}

static inline uint32_t word_of(const struct isa_instruction *instruction) {
    return word_at(instruction->bytes);
}

static inline unsigned bits_of(uint32_t word, unsigned first, unsigned count) {
    return word >> first & ((1U << count) - 1);
}

static inline int64_t signed_bits_of(uint32_t word, unsigned first, unsigned count) {
    return (int32_t)(word << (32 - first - count)) >> (32 - count);
}

static inline unsigned field_position(enum field field) {
    return field == FIELD_M ? 16 : 5 * field;
}

static inline unsigned field_of(uint32_t word, enum field field) {
    return bits_of(word, field_position(field), 5);
}

static inline uint32_t with_field(uint32_t word, enum field field, unsigned number) {
    return (word & ~(31U << field_position(field))) | number << field_position(field);
}

/* The register in a field that has a role: 0 to 30, REGISTER_SP or REGISTER_ZERO. */
static inline unsigned register_in(const struct shape *shape, uint32_t word, enum field field) {
    unsigned number = field_of(word, field);
    return number == 31 && !(shape->roles[field] & ROLE_SP) ? REGISTER_ZERO : number;
}

/* The set of general registers that have any of these roles, implied ones included. */
static inline uint32_t registers_with(const struct shape *shape, uint32_t word, unsigned roles) {
    uint32_t set = (roles & ROLE_READ ? shape->implied_reads : 0) |
                   (roles & ROLE_WRITTEN ? shape->implied_writes : 0);
    for (enum field field = FIELD_D; field < FIELD_COUNT; field++) {
        unsigned role = shape->roles[field];
        if (role & roles)
            set |= (role & ROLE_PAIR ? 3U : 1U) << field_of(word, field) &
                   (role & ROLE_SP ? UINT32_MAX : INT32_MAX);
    }
    return set;
}

static inline uint32_t registers_read_by(const struct isa_instruction *instruction) {
    return registers_with(shape_of(instruction->traits), word_of(instruction), ROLE_READ);
}

static inline uint32_t registers_written_by(const struct isa_instruction *instruction) {
    return registers_with(shape_of(instruction->traits), word_of(instruction), ROLE_WRITTEN);
}

/* In bytes. */
static inline int64_t displacement_in(const struct shape *shape, uint32_t word) {
    int64_t scale = INT64_C(1) << shape->displacement_shift;
    switch ((enum displacement)shape->displacement) {
    case DISPLACEMENT_NONE:
        break;
    case DISPLACEMENT_UNSIGNED_12:
        return bits_of(word, 10, 12) * scale;
    case DISPLACEMENT_9:
        return signed_bits_of(word, 12, 9) * scale;
    case DISPLACEMENT_7:
        return signed_bits_of(word, 15, 7) * scale;
    case DISPLACEMENT_10:
        return (signed_bits_of(word, 22, 1) * 512 + bits_of(word, 12, 9)) * scale;
    case DISPLACEMENT_SIZE:
        return shape->traits.accesses[0].size;
    case DISPLACEMENT_26:
        return signed_bits_of(word, 0, 26) * scale;
    case DISPLACEMENT_19:
        return signed_bits_of(word, 5, 19) * scale;
    case DISPLACEMENT_14:
        return signed_bits_of(word, 5, 14) * scale;
    case DISPLACEMENT_ADR:
        return (signed_bits_of(word, 5, 19) * 4 + bits_of(word, 29, 2)) * scale;
    }
    return 0;
}

static inline int64_t displacement_of(const struct isa_instruction *instruction) {
    return displacement_in(shape_of(instruction->traits), word_of(instruction));
}

/* The address that a direct branch, adr, adrp or a literal load names. */
static inline uint64_t relative_target_of(const struct isa_instruction *instruction) {
    const struct shape *shape = shape_of(instruction->traits);
    uint64_t origin = instruction->address >> shape->displacement_shift
                                                  << shape->displacement_shift;
    return origin + (uint64_t)displacement_of(instruction);
}

/* The word that does what a KIND_LITERAL does, from the address in the register `base`. */
static inline uint32_t literal_as_based(uint32_t word, unsigned base) {
    /* ldr w, ldr s, ldr x, ldr d, ldrsw, ldr q and prfm. */
    static const uint32_t loads[] = {0xb9400000, 0xbd400000, 0xf9400000, 0xfd400000,
                                     0xb9800000, 0x3dc00000, 0xf9800000};
    return loads[bits_of(word, 30, 2) * 2 + bits_of(word, 26, 1)] | base << 5 | (word & 31);
}

/* A KIND_BR_SIGNED is autia or autib of a copy of `target` with `modifier`, and then a branch. */
struct signed_branch {
    unsigned target, modifier; /* as register_in gives them */
    bool uses_key_b;
};

static inline struct signed_branch signed_branch_of(const struct shape *shape, uint32_t word) {
    bool uses_key_b = bits_of(word, 10, 1);
    if (shape->traits.ending == ISA_END_RETURN)
        return (struct signed_branch){REGISTER_LINK, REGISTER_SP, uses_key_b};
    return (struct signed_branch){register_in(shape, word, FIELD_N),
                                  register_in(shape, word, FIELD_D), uses_key_b};
}
