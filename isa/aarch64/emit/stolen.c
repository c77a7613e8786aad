/* Finds stand-ins for stolen registers; see emitter.h. Runs under the vm's lock, except for
 * isa_recover_fault. */
#include "isa/aarch64/emit/emitter.h"

/* A mark's state has a bit for each of these that is borrowed. */
enum { BORROWABLE = 8 };

static struct address place_of_borrowed(unsigned n) {
    return in_thread(offsetof(struct isa_thread, registers.workspace.borrowed) +
                     n * sizeof(uint64_t));
}

static bool is_scratch(unsigned n) {
    return n == X16 || n == X17;
}

static unsigned holder_of(const struct emitter *e, unsigned n) {
    return e->held[0] == n ? X16 : e->held[1] == n ? X17 : ZERO;
}

static void note_held(struct emitter *e, unsigned holder, unsigned n) {
    if (is_scratch(holder))
        e->held[holder - X16] = n;
}

static void load_stolen(struct emitter *e, unsigned to, unsigned n) {
    if (!is_scratch(to) || e->held[to - X16] != n)
        load(e->at, to, home_of(n));
    note_held(e, to, n);
}

static void store_stolen(struct emitter *e, unsigned n, unsigned holder) {
    store(e->at, holder, home_of(n));
    for (unsigned i = 0; i < SCRATCH_COUNT; i++)
        e->held[i] = e->held[i] == n ? NOTHING_HELD : e->held[i];
    note_held(e, holder, n);
}

unsigned guest_value(struct emitter *e, unsigned n, unsigned scratch) {
    if (!is_stolen(n))
        return n;
    load_stolen(e, scratch, n);
    return scratch;
}

void set_guest_register(struct emitter *e, unsigned d, uint64_t value) {
    if (is_stolen(d)) {
        load_constant(e->code, X16, value);
        store_stolen(e, d, X16);
    } else if (d != ZERO) {
        load_constant(e->code, d, value);
    }
}

/* Takes one register, or an even one and the next, that the instruction does not use. */
static unsigned take(struct emitter *e, unsigned count) {
    uint32_t set = (1U << count) - 1;
    unsigned n = X16;
    if (count == 1 && (e->busy >> X16 & 1 || (e->held[0] != NOTHING_HELD && !(e->busy >> X17 & 1))))
        n = X17;
    if (e->busy & set << n) {
        for (n = 0; e->busy & set << n; n += count)
            RUNTIME_CHECK(n + 2 * count <= BORROWABLE);
        for (unsigned i = n; i < n + count; i++)
            store(e->at, i, place_of_borrowed(i));
        e->borrowed |= set << n;
    }
    e->busy |= set << n;
    return n;
}

unsigned take_temporary(struct emitter *e) {
    unsigned n = take(e, 1);
    note_held(e, n, NOTHING_HELD);
    return n;
}

/* Returns the stolen registers that have been given a stand-in. */
static uint32_t assign(struct emitter *e, unsigned n, unsigned stand_in) {
    e->stand_ins[n] = stand_in;
    e->busy |= 1U << stand_in;
    return 1U << n;
}

/* Some instructions name x16 and x17 by implication, and casp takes pairs of registers. x19 is the
 * second of a pair that starts with x18, and is then copied to and fro. Returns the registers that
 * it has dealt with. */
static uint32_t assign_constrained(struct emitter *e, const struct shape *shape, uint32_t word) {
    uint32_t done = 0;
    if ((shape->implied_reads | shape->implied_writes) & STOLEN_SET)
        done = assign(e, X16, X16) | assign(e, X17, X17);
    for (enum field field = FIELD_D; field < FIELD_COUNT; field++) {
        unsigned n = field_of(word, field);
        if (!(shape->roles[field] & ROLE_PAIR) || !is_stolen(n) || done >> n & 1)
            continue;
        unsigned pair = take(e, 2);
        done |= assign(e, n, pair);
        if (is_stolen(n + 1)) {
            done |= assign(e, n + 1, pair + 1);
        } else {
            move(e->at, pair + 1, n + 1);
            note_held(e, pair + 1, NOTHING_HELD);
        }
    }
    return done;
}

static unsigned lowest(uint32_t set) {
    return (unsigned)__builtin_ctz(set);
}

uint32_t begin_instruction(struct emitter *e, const struct shape *shape, uint32_t word) {
    uint32_t read = registers_with(shape, word, ROLE_READ),
             written = registers_with(shape, word, ROLE_WRITTEN);
    e->busy = (read | written) & ~STOLEN_SET;
    e->borrowed = 0;
    if (!((read | written) & STOLEN_SET))
        return word;
    uint32_t left = (read | written) & STOLEN_SET & ~assign_constrained(e, shape, word);
    for (uint32_t set = left & read; set; set &= set - 1) {
        unsigned holder = holder_of(e, lowest(set));
        if (holder != ZERO && !(e->busy >> holder & 1))
            left &= ~assign(e, lowest(set), holder);
    }
    for (uint32_t set = left & read; set; set &= set - 1)
        assign(e, lowest(set), take(e, 1));
    /* The one result of a plain instruction may replace an operand, which saves borrowing. */
    bool may_share = shape->kind == KIND_PLAIN && !(written & (written - 1)) &&
                     e->busy >> X16 & e->busy >> X17 & 1;
    for (uint32_t set = left & ~read; set; set &= set - 1)
        assign(e, lowest(set), may_share ? X17 : take(e, 1));
    for (uint32_t set = read & STOLEN_SET; set; set &= set - 1)
        load_stolen(e, e->stand_ins[lowest(set)], lowest(set));
    for (enum field field = FIELD_D; field < FIELD_COUNT; field++)
        if (shape->roles[field] && is_stolen(field_of(word, field)))
            word = with_field(word, field, e->stand_ins[field_of(word, field)]);
    return word;
}

uint8_t end_instruction(struct emitter *e, const struct shape *shape, uint32_t word) {
    uint32_t written = registers_with(shape, word, ROLE_WRITTEN);
    for (uint32_t set = written & STOLEN_SET; set; set &= set - 1)
        store_stolen(e, lowest(set), e->stand_ins[lowest(set)]);
    if (shape->roles[FIELD_M] & ROLE_PAIR && field_of(word, FIELD_M) == ARM_LAST_STOLEN)
        move(e->at, ARM_LAST_STOLEN + 1, e->stand_ins[ARM_LAST_STOLEN] + 1);
    for (uint32_t set = e->borrowed; set; set &= set - 1)
        load(e->at, lowest(set), place_of_borrowed(lowest(set)));
    return (uint8_t)e->borrowed;
}

void isa_recover_fault(struct isa_thread *thread, struct isa_mark mark) {
    struct isa_registers *registers = &thread->registers;
    for (uint32_t set = mark.state; set; set &= set - 1)
        registers->general[lowest(set)] = registers->workspace.borrowed[lowest(set)];
}
