/* Translates exclusive loads and stores. Runs under the vm's lock.
 *
 * Any memory access between the two may clear the processor's monitor, so with probes there a loop
 * might never succeed. Instead the load records what it read, and the store becomes a
 * compare-and-swap with that. It therefore misses a change that has been undone meanwhile. */
#include "isa/aarch64/emit/emitter.h"

/* The registers that an instruction transfers, and where the reservation has the value of each. */
struct parts {
    unsigned count;
    enum width width;
    unsigned registers[2];
    struct address places[2];
};

static struct parts parts_of(const struct shape *shape, uint32_t word) {
    struct parts parts = {.count = shape->properties & SHAPE_PAIR ? 2 : 1,
                          .registers = {field_of(word, FIELD_D), field_of(word, FIELD_A)}};
    unsigned size = shape->traits.accesses[0].size / parts.count;
    parts.width = (enum width)__builtin_ctz(size);
    for (size_t i = 0; i < parts.count; i++)
        parts.places[i] =
            in_thread(offsetof(struct isa_thread, registers.reservation.bytes) + i * size);
    return parts;
}

static void transfer_part(struct emitter *e, enum direction direction, const struct parts *parts,
                          unsigned index, unsigned t) {
    /* Little-endian, so a whole word serves for the low bytes, which are out of a byte's reach. */
    transfer(e->at, direction, parts->width == DOUBLE ? DOUBLE : WORD, t, parts->places[index]);
    if (direction == LOAD && parts->width < WORD)
        extract(e->at, t, t, 0, 8 << parts->width);
}

uint8_t emit_load_exclusive(struct emitter *e, const struct isa_instruction *instruction) {
    const struct shape *shape = shape_of(instruction->traits);
    uint32_t word = begin_instruction(e, shape, word_of(instruction));
    struct parts parts = parts_of(shape, word);
    unsigned address = field_of(word, FIELD_N);
    if (address == SP)
        move(e->at, address = take_temporary(e), SP);
    store(e->at, address, THREAD(registers.reservation.address));
    /* A value that goes to the zero register must be recorded too. */
    for (unsigned i = 0; i < parts.count; i++) {
        if (parts.registers[i] == encoded(ZERO))
            parts.registers[i] = take_temporary(e);
        word = with_field(word, i ? FIELD_A : FIELD_D, parts.registers[i]);
    }
    put(e->at, word);
    for (unsigned i = 0; i < parts.count; i++)
        transfer_part(e, STORE, &parts, i, parts.registers[i]);
    return end_instruction(e, shape, word_of(instruction));
}

/* The load that goes with a store-exclusive. It always acquires: other threads may have taken and
 * released a lock since the guest's own load, so that one's ordering would not be enough. */
static uint32_t acquiring_load(uint32_t store_word, const unsigned *registers, unsigned count) {
    enum { ACQUIRES = 1 << 15 };
    uint32_t word = with_field(store_word | LOAD | ACQUIRES, FIELD_M, encoded(ZERO));
    word = with_field(word, FIELD_A, count == 2 ? registers[1] : encoded(ZERO));
    return with_field(word, FIELD_D, registers[0]);
}

uint8_t emit_store_exclusive(struct emitter *e, const struct isa_instruction *instruction) {
    const struct shape *shape = shape_of(instruction->traits);
    cursor at = e->at;
    uint32_t word = begin_instruction(e, shape, word_of(instruction));
    struct parts parts = parts_of(shape, word);
    unsigned found[2] = {0}, expected[2] = {0};
    for (unsigned i = 0; i < parts.count; i++) {
        found[i] = take_temporary(e);
        expected[i] = take_temporary(e);
    }
    unsigned status = found[0];

    load(at, status, THREAD(registers.reservation.address));
    store(at, ZERO, THREAD(registers.reservation.address));
    operate(at, OP_SUB_FROM_SP, status, field_of(word, FIELD_N), status);
    uint8_t *elsewhere = branch_ahead(at, if_not_zero(status));
    for (unsigned i = 0; i < parts.count; i++)
        transfer_part(e, LOAD, &parts, i, expected[i]);

    const uint8_t *again = *at;
    put(at, acquiring_load(word, found, parts.count));
    for (unsigned i = 0; i < parts.count; i++)
        operate(at, OP_EOR, found[i], found[i], expected[i]);
    if (parts.count == 2)
        operate(at, OP_ORR, status, found[0], found[1]);
    uint8_t *changed = branch_ahead(at, if_not_zero(status));
    put(at, with_field(word, FIELD_M, status));
    uint8_t *stored = branch_ahead(at, if_zero(status));
    jump(at, again);

    land(at, elsewhere);
    land(at, changed);
    put(at, CLEAR_EXCLUSIVE);
    move_constant(at, status, 1);
    land(at, stored);
    operate(at, OP_ORR, field_of(word, FIELD_M), ZERO, status);
    return end_instruction(e, shape, word_of(instruction));
}
