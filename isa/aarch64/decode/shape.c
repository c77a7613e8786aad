/* Works out an instruction's shape from its form, and keeps the shapes that have been met. */
#include "isa/aarch64/decode/form.h"

#include <string.h>

static bool emulates_sources;

void shape_emulate_sources(void) {
    emulates_sources = true;
}

static uint8_t role_of(char letter) {
    switch (letter) {
    case 'r':
        return ROLE_READ;
    case 'w':
        return ROLE_WRITTEN;
    case 'm':
        return ROLE_READ | ROLE_WRITTEN;
    case 'R':
    case 'W':
    case 'M':
        return role_of((char)(letter - 'A' + 'a')) | ROLE_SP;
    case 'p':
        return ROLE_READ | ROLE_PAIR;
    case 'P':
        return ROLE_READ | ROLE_WRITTEN | ROLE_PAIR;
    default:
        return 0;
    }
}

static void describe_branch(struct shape *shape, uint32_t word) {
    struct isa_traits *traits = &shape->traits;
    if (shape->kind == KIND_BR || shape->kind == KIND_BR_SIGNED) {
        traits->ending = bits_of(word, 22, 1)   ? ISA_END_RETURN
                         : bits_of(word, 21, 1) ? ISA_END_INDIRECT_CALL
                                                : ISA_END_INDIRECT_JUMP;
        if (shape->kind == KIND_BR_SIGNED && traits->ending == ISA_END_RETURN)
            shape->implied_reads = 1U << REGISTER_LINK | 1U << REGISTER_SP;
    } else {
        traits->ending = shape->kind != KIND_B ? ISA_END_BRANCH
                         : word >> 31          ? ISA_END_CALL
                                               : ISA_END_JUMP;
        shape->displacement = shape->kind == KIND_TBZ     ? DISPLACEMENT_14
                              : bits_of(word, 29, 2) == 0 ? DISPLACEMENT_26
                                                          : DISPLACEMENT_19;
        shape->displacement_shift = 2;
    }
    if (traits->ending == ISA_END_CALL || traits->ending == ISA_END_INDIRECT_CALL)
        shape->implied_writes = 1U << REGISTER_LINK;
}

/* These hints sign, authenticate or strip a pointer in a register that they do not name. */
static void describe_signing(struct shape *shape, const struct form *form, uint32_t word) {
    bool strips = !bits_of(word, 8, 4), uses_sp = !strips && bits_of(word, 5, 1);
    shape->implied_writes = form->family == FAMILY_SIGN_X17 ? 1U << 17 : 1U << REGISTER_LINK;
    shape->implied_reads = shape->implied_writes | (uses_sp ? 1U << REGISTER_SP : 0) |
                           (form->family == FAMILY_SIGN_X17 ? 1U << 16 : 0);
    if (!strips && bits_of(word, 7, 1))
        shape->properties |= SHAPE_MAY_FAULT;
    shape->traits.unit = ISA_UNIT_INTEGER;
}

static void describe_system(struct shape *shape) {
    if (shape->kind == KIND_SYSTEM_CALL)
        shape->traits.ending = ISA_END_SYSCALL;
    if (shape->kind == KIND_TRAP)
        shape->properties |= SHAPE_STOPS;
    if (shape->kind == KIND_ZERO_BLOCK) {
        shape->addressing = ADDRESS_BLOCK;
        shape->traits.access_count = 1;
        shape->traits.accesses[0] = (struct isa_access){.size = 64, .writes = true};
    }
    if (shape->traits.ending == ISA_END_NEXT)
        shape->traits.unit = ISA_UNIT_INTEGER;
    shape->properties |= SHAPE_MAY_FAULT;
}

static unsigned flops_per_element(const struct form *form) {
    if (form->notes & NO_FLOPS || form->class == TIMING_CONVERT)
        return 0;
    return form->class == TIMING_FLOAT_FUSED
               ? 2
               : form->class >= TIMING_FLOAT_ADD && form->class <= TIMING_SQUARE_ROOT;
}

static void describe_float(struct shape *shape, const struct form *form, uint32_t word) {
    unsigned element_shift = form->family == FAMILY_SIMD_FLOAT     ? 2 + bits_of(word, 22, 1)
                             : form->family == FAMILY_SIMD_HALF    ? 1
                             : form->family == FAMILY_SIMD_WIDENED ? 2
                                                                   : bits_of(word, 22, 2);
    bool is_scalar = bits_of(word, 28, 1);
    unsigned width = bits_of(word, 30, 1) || form->notes & FULL_WIDTH ? 16 : 8;
    unsigned elements = is_scalar ? 1 : width >> element_shift;
    shape->traits.unit = is_scalar ? ISA_UNIT_SCALAR : ISA_UNIT_VECTOR;
    shape->traits.flops = (uint8_t)(elements * flops_per_element(form));
}

static bool describe_family(struct shape *shape, const struct form *form, uint32_t word) {
    switch ((enum family)form->family) {
    case FAMILY_REFUSED:
        return false;
    case FAMILY_ADR:
        shape->displacement = DISPLACEMENT_ADR;
        shape->displacement_shift = word >> 31 ? 12 : 0;
        shape->traits.unit = ISA_UNIT_INTEGER;
        break;
    case FAMILY_INTEGER:
        shape->traits.unit = ISA_UNIT_INTEGER;
        break;
    case FAMILY_HINT:
        break;
    case FAMILY_SIGN_LINK:
    case FAMILY_SIGN_X17:
        describe_signing(shape, form, word);
        break;
    case FAMILY_CHECK_FEATURES:
        shape->implied_reads = shape->implied_writes = 1U << 16;
        break;
    case FAMILY_SYSTEM:
        describe_system(shape);
        break;
    case FAMILY_BRANCH:
        describe_branch(shape, word);
        break;
    case FAMILY_LITERAL:
    case FAMILY_ORDERED:
    case FAMILY_ORDERED_OFFSET:
    case FAMILY_ATOMIC:
    case FAMILY_SINGLE:
    case FAMILY_PAIR:
    case FAMILY_STRUCTURES:
    case FAMILY_LANES:
        return shape_describe_access(shape, form, word);
    case FAMILY_SIMD:
        shape->traits.unit = ISA_UNIT_VECTOR;
        break;
    case FAMILY_SCALAR_FLOAT:
    case FAMILY_SIMD_FLOAT:
    case FAMILY_SIMD_HALF:
    case FAMILY_SIMD_WIDENED:
    case FAMILY_SIMD_COMPLEX:
        describe_float(shape, form, word);
        break;
    }
    return true;
}

static bool is_emulated(const struct form *form) {
    return form->emulation && (emulates_sources || !(form->notes & IS_SOURCE));
}

static uint32_t key_of(unsigned number, uint32_t word) {
    return is_emulated(form_at(number)) ? word : word & form_pattern(number)->kept;
}

static bool is_serial(enum timing_class class) {
    return class == TIMING_ATOMIC || class == TIMING_FENCE || class == TIMING_LOAD_FENCE ||
           class == TIMING_PAUSE || class == TIMING_MICROCODE;
}

/* It reads the key and not the word, so a shape cannot depend on a bit that the key lacks. */
static bool describe(struct shape *shape, unsigned number, uint32_t key) {
    const struct form *form = form_at(number);
    *shape = (struct shape){
        .traits = {.length = INSTRUCTION_SIZE,
                   .serial_class = is_serial(form->class) ? form->class : 0},
        .kind = form->kind,
        .properties = form->notes & MAY_FAULT ? SHAPE_MAY_FAULT : 0,
        .flags_read = form->notes & READS_FLAGS ? LIVE_ALL : 0,
        .flags_written = form->notes & SETS_FLAGS ? LIVE_ALL : 0,
        .form = (uint16_t)number,
        .key = key,
    };
    for (enum field field = FIELD_D; field < FIELD_COUNT; field++)
        shape->roles[field] = role_of(form_pattern(number)->letters[field]);
    if (!describe_family(shape, form, key))
        return false;
    if (is_emulated(form)) {
        shape->traits.ending = ISA_END_EMULATED;
        shape->kind = KIND_EMULATED;
        shape->emulation = form->emulation;
    }
    return true;
}

bool shape_describe(struct shape *shape, uint32_t word) {
    unsigned number = form_search(word);
    return number != NO_FORM && describe(shape, number, key_of(number, word));
}

/* A program has some hundreds of shapes. The table holds their indices plus one. */
enum { MAX_SHAPES = 1 << 12, TABLE_BITS = 13, TABLE_SIZE = 1 << TABLE_BITS };
static struct shape shapes[MAX_SHAPES];
static uint16_t table[TABLE_SIZE], shape_count;

bool isa_decoder_full(void) {
    return shape_count > MAX_SHAPES - 4 * ISA_MAX_BLOCK;
}

void isa_forget_instructions(void) {
    shape_count = 0;
    memset(table, 0, sizeof table);
}

const struct shape *shape_find(uint32_t word) {
    unsigned number = form_look_up(word);
    if (number == NO_FORM)
        return NULL;
    uint32_t key = key_of(number, word),
             slot = (key + number) * GOLDEN_RATIO_32 >> (32 - TABLE_BITS);
    for (; table[slot]; slot = (slot + 1) % TABLE_SIZE) {
        const struct shape *known = &shapes[table[slot] - 1];
        if (known->key == key && known->form == number)
            return known;
    }
    RUNTIME_CHECK(shape_count < MAX_SHAPES);
    if (!describe(&shapes[shape_count], number, key))
        return NULL;
    table[slot] = ++shape_count;
    return &shapes[shape_count - 1];
}
