/* Emits what comes before an instruction that accesses memory: code that computes the address, and
 * then either probes the L1 filter or notes the address for C. Runs during translation, under the
 * vm's lock. */
#include "isa/aarch64/emit/emitter.h"
#include "isa/models/followed_lines.h"

static unsigned compute_based(struct emitter *e, const struct isa_instruction *instruction) {
    const struct shape *shape = shape_of(instruction->traits);
    uint32_t word = word_of(instruction);
    unsigned base = guest_value(e, register_in(shape, word, FIELD_N), X16);
    if (shape->addressing == ADDRESS_INDEXED) {
        operate(e->at, OP_ADD_EXTENDED | extended(shape->index_extension, shape->index_shift), X16,
                base, guest_value(e, register_in(shape, word, FIELD_M), X17));
        return X16;
    }
    if (shape->kind == KIND_LOAD_SIGNED && base != SP) {
        extract(e->at, X16, base, 0, __builtin_ctzll(ISA_ADDRESS_LIMIT));
        base = X16;
    }
    bool is_displaced =
        shape->addressing == ADDRESS_OFFSET || shape->addressing == ADDRESS_PRE_INDEX;
    int64_t displacement = is_displaced ? displacement_of(instruction) : 0;
    if (!displacement && base != SP)
        return base;
    add_constant(e->at, X16, base, displacement);
    return X16;
}

unsigned compute_address(struct emitter *e, const struct isa_instruction *instruction) {
    const struct shape *shape = shape_of(instruction->traits);
    unsigned address = X16;
    RUNTIME_CHECK(shape->addressing != ADDRESS_NONE);
    if (shape->addressing == ADDRESS_LITERAL) {
        load_constant(e->code, X16, relative_target_of(instruction));
    } else if (shape->addressing == ADDRESS_BLOCK) {
        unsigned shift = __builtin_ctz(shape->traits.accesses[0].size);
        shift_right(e->at, X16,
                    guest_value(e, register_in(shape, word_of(instruction), FIELD_D), X16), shift);
        shift_left(e->at, X16, X16, shift);
    } else {
        address = compute_based(e, instruction);
    }
    forget_scratch(e);
    return address;
}

void compute_plain_address(struct emitter *e, const struct isa_instruction *instruction) {
    extract(e->at, X16, compute_address(e, instruction), 0, ADDRESS_BITS);
}

/* Linux has the processor check that sp is a multiple of 16 when it is a base. */
static bool stays_in_line(const struct isa_instruction *instruction) {
    const struct shape *shape = shape_of(instruction->traits);
    unsigned size = shape->traits.accesses[0].size;
    return size == 1 || shape->addressing == ADDRESS_BLOCK ||
           ((shape->addressing == ADDRESS_OFFSET || shape->addressing == ADDRESS_PRE_INDEX) &&
            field_of(word_of(instruction), FIELD_N) == SP &&
            (displacement_of(instruction) & 15) + size <= 16);
}

/* The filter entry is chosen by the first byte's line and compared with the last byte's, so an
 * access that straddles two lines always takes the slow path. */
static void probe_access(struct emitter *e, const struct isa_instruction *instruction,
                         uint32_t site) {
    enum { FILTER = (int)offsetof(struct isa_thread, filters.data.filter) - ARM_THREAD_BASE };
    _Static_assert(FILTER / (int)sizeof(uint32_t) % 4096 == 0, "one instruction adds it");
    cursor at = e->at, cold = &e->code->cold;
    int64_t beyond = stays_in_line(instruction) ? 0 : instruction->traits->accesses[0].size - 1;
    unsigned address = compute_address(e, instruction);
    extract(at, X17, address, LINE_SHIFT, __builtin_ctz(L1_FILTER_SIZE));
    add_constant(at, X17, X17, FILTER / (int)sizeof(uint32_t));
    transfer_indexed(at, LOAD, WORD, X17, BASE, X17, true);
    if (beyond) {
        add_constant(at, X16, address, beyond);
        address = X16;
    }
    operate(at, OP_EOR | shifted_right(LINE_SHIFT), X17, X17, address);
    branch_to_cold(e->code, narrow(if_not_zero(X17)));
    move(cold, X16, address);
    call_slow_path(cold, routines.access, (uint64_t)beyond << SITE_BITS | site, *at);
}

static void probe_followed_line(struct emitter *e, const struct isa_instruction *instruction,
                                uint32_t site) {
    line_of(e->at, X16, compute_address(e, instruction));
    load_constant(e->code, X17, GOLDEN_RATIO_64);
    operate(e->at, OP_MUL, X17, X17, X16);
    shift_right(e->at, X17, X17, 64 - FOLLOWED_LINE_BITS);
    branch_to_cold(e->code, if_zero(X17));
    call_hook(&e->code->cold, THREAD(hooks.data), site);
    jump(&e->code->cold, *e->at);
}

void watch_access(struct emitter *e, const struct isa_instruction *instruction, unsigned index) {
    const struct isa_block_plan *plan = e->plan;
    bool needs_probe = instruction->traits->access_count && !instruction->covered;
    RUNTIME_CHECK(instruction->traits->access_count <= 1);
    if (plan->traced) {
        compute_plain_address(e, instruction);
        store(e->at, X16,
              in_thread(offsetof(struct isa_thread, addresses) +
                        sizeof(uint64_t) * ISA_MAX_ACCESSES * index));
    } else if (needs_probe && plan->is_in_gap) {
        probe_followed_line(e, instruction, plan->access_sites[index][0]);
    } else if (needs_probe && plan->simulates && !plan->plain_probes) {
        probe_access(e, instruction, plan->access_sites[index][0]);
    }
}
