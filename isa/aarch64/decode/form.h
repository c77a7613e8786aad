/* The decoder's table. Each row, a form, is a group of encodings that use their operands alike.
 *
 * A form's pattern spells out a word from bit 31 down, as the Arm Architecture Reference Manual
 * draws it. Spaces mean nothing. These stand for one bit:
 *
 *     0 1    itself
 *     .      either, and the shape depends on it
 *     -      either
 *
 * And a letter stands for the five bits of a register:
 *
 *     r w m  a general register that is read, written, or both (modified)
 *     R W M  the same, where 31 means sp
 *     p P    an even register and the next, which are read or modified
 *     s d a  a vector register: a source, a destination, or both (an accumulator)
 *     n      a vector register that a narrowing instruction writes, or half of it if Q is set
 *
 * The first form that matches a word decides. A form may match some words that the architecture
 * reserves, such as an element size that an operation lacks. The processor refuses those itself. */
#pragma once

#include "isa/aarch64/decode/shape.h"
#include "isa/timing.h"

/* Says how the bits that are dots complete the shape. */
enum family {
    FAMILY_REFUSED,
    FAMILY_INTEGER,
    FAMILY_ADR,
    FAMILY_HINT,
    FAMILY_SIGN_LINK, /* paciasp and its like */
    FAMILY_SIGN_X17,  /* pacia1716 and its like */
    FAMILY_CHECK_FEATURES,
    FAMILY_SYSTEM,
    FAMILY_BRANCH,

    FAMILY_LITERAL,
    FAMILY_ORDERED, /* exclusives, ldar, stlr and cas */
    FAMILY_ORDERED_OFFSET,
    FAMILY_ATOMIC,
    FAMILY_SINGLE,
    FAMILY_PAIR,
    FAMILY_STRUCTURES, /* ld1 to ld4 and st1 to st4, of whole registers */
    FAMILY_LANES,      /* and of one lane of each */

    FAMILY_SCALAR_FLOAT,
    /* The rest are Advanced SIMD. Most of their forms also match the scalar variant, whose bit 28
     * is set. They differ in where the size of a floating-point element is. */
    FAMILY_SIMD,
    FAMILY_SIMD_FLOAT,   /* bit 22 doubles it from 4 bytes */
    FAMILY_SIMD_HALF,    /* 2 bytes */
    FAMILY_SIMD_WIDENED, /* the results have 4 */
    FAMILY_SIMD_COMPLEX, /* bits 23 and 22 are its logarithm */
};

enum form_note {
    READS_FLAGS = 1 << 0,
    SETS_FLAGS = 1 << 1,
    MAY_FAULT = 1 << 2,
    NO_FLOPS = 1 << 3,   /* though its class is that of floating-point arithmetic */
    BY_ELEMENT = 1 << 4, /* Rm has only four bits unless bit 23 is set */
    IS_SOURCE = 1 << 5,  /* its emulation applies only after shape_emulate_sources */
    MULTIPLY_ADDS = 1 << 6,
    FULL_WIDTH = 1 << 7, /* it works on 16 bytes whatever Q says */
};

/* The strings are in place, so that the runtime has no pointers to relocate as it starts. */
struct form {
    char name[10]; /* of one of its instructions */
    char pattern[46];
    uint8_t family;    /* enum family */
    uint8_t class;     /* enum timing_class */
    uint8_t notes;     /* enum form_note */
    uint8_t kind;      /* enum kind */
    uint8_t emulation; /* enum emulation */
};

enum { MAX_FORMS = 512, NO_FORM = MAX_FORMS };

extern const struct form general_forms[], vector_forms[];
extern const unsigned general_form_count, vector_form_count;

/* What a form's pattern says. */
struct pattern {
    uint32_t fixed, value; /* a word matches if it has this value in the fixed bits */
    uint32_t kept;         /* the fixed bits and the dots */
    char letters[FIELD_COUNT];
};

/* Forms are numbered through both tables. */
const struct form *form_at(unsigned number);
const struct pattern *form_pattern(unsigned number);

/* These return the number of the word's form, or NO_FORM. The second is much faster, but needs the
 * vm's lock. */
unsigned form_search(uint32_t word);
unsigned form_look_up(uint32_t word);

static inline bool is_vector_letter(char letter) {
    return letter == 's' || letter == 'd' || letter == 'a' || letter == 'n';
}

/* Completes the shape of a load, store or prefetch. Returns false if the word is reserved. */
bool shape_describe_access(struct shape *shape, const struct form *form, uint32_t word);
/* How many vector registers a word of FAMILY_STRUCTURES or FAMILY_LANES transfers, or 0. */
unsigned structure_register_count(uint32_t word);
