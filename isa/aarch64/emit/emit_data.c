/* Emits the probes of isa/data_probes.h. Runs during translation, under the vm's lock. */
#include "isa/aarch64/emit/emitter.h"
#include "isa/data_probes.h"

#define TABLE(field) offsetof(struct isa_data_tables, field)

static size_t in_tables(const struct emitter *e, size_t offset) {
    return e->plan->data->tables + offset;
}

static void call_data_hook(cursor at, enum data_probe probe, uint32_t number) {
    call_hook(at, THREAD(hooks.data), number << DATA_PROBE_BITS | probe);
}

/* Loads x17 from this offset past x15. */
static void load_far(struct emitter *e, enum width width, int64_t offset) {
    load_constant(e->code, X17, (uint64_t)offset);
    transfer_indexed(e->at, LOAD, width, X17, BANK, X17, false);
}

/* The address is in x16. x15 moves first to the tables' `address`, and then along by the code. */
static void probe_moving(struct emitter *e, uint32_t site) {
    _Static_assert(sizeof(struct isa_data_slot) == sizeof(uint64_t), "one scale serves both");
    cursor at = e->at;
    int64_t first_slot = (int64_t)(data_slot_index(site, 0) * sizeof(uint64_t) - TABLE(address));
    load_constant(e->code, X17, in_tables(e, TABLE(address)));
    operate(at, OP_ADD, BANK, BANK, X17);
    store(at, X16, from(BANK, 0));
    extract(at, X17, X16, DATA_GRANULE_SHIFT, __builtin_ctz(DATA_GRANULES));
    operate(at, OP_ADD | shifted_left(WORD), X17, BANK, X17);
    transfer(at, LOAD, WORD, X17,
             reach(at, WORD, from(X17, TABLE(granules) - TABLE(address)), X17));
    operate(at, OP_EOR | shifted_right(DATA_TAG_SHIFT), X16, X17, X16);
    operate(at, OP_ADD_EXTENDED | extended(UXTH, DOUBLE), BANK, BANK, X16);
    if (data_site_salt(site)) {
        load_constant(e->code, X17, data_site_salt(site));
        operate(at, OP_EOR, X16, X16, X17);
    }
    load_far(e, WORD, first_slot + (int64_t)TABLE(slots));
    operate(at, OP_EOR, X17, X17, X16);
    branch_to_cold(e->code, narrow(if_not_zero(X17)));
    add_to_memory(at, from(BANK, first_slot + (int64_t)TABLE(counts)), 1);
    regain_bank(at);
    call_data_hook(&e->code->cold, DATA_PROBE_MOVING, site);
    jump(&e->code->cold, *at);
}

static void probe_fixed(struct emitter *e, uint64_t address, struct isa_data_access access) {
    uint64_t line = address >> LINE_SHIFT;
    size_t entry =
        (access.writes ? TABLE(writable) : TABLE(readable)) + line % DATA_LINES * sizeof(uint32_t);
    load_far(e, WORD, (int64_t)in_tables(e, entry));
    load_constant(e->code, X16, (uint32_t)line);
    operate(e->at, OP_EOR, X17, X17, X16);
    branch_to_cold(e->code, if_not_zero(X17));
    call_data_hook(&e->code->cold, DATA_PROBE_FIXED, access.site);
    jump(&e->code->cold, *e->at);
}

static void probe_entry(struct emitter *e) {
    cursor at = e->at;
    load_constant(e->code, X17, in_tables(e, TABLE(stack_pointer)));
    operate(at, OP_ADD, X17, BANK, X17);
    move(at, X16, SP);
    store(at, X16, from(X17, 0));
    store_pair(at, X0, X1, from(X17, TABLE(arguments[0]) - TABLE(stack_pointer)));
    store_pair(at, X2, X3, from(X17, TABLE(arguments[2]) - TABLE(stack_pointer)));
    call_data_hook(at, DATA_PROBE_ENTRY, e->plan->data->entry);
}

static void probe_return(struct emitter *e) {
    load_far(e, DOUBLE, (int64_t)in_tables(e, TABLE(return_from)));
    operate(e->at, OP_SUB_FROM_SP, X17, SP, X17);
    branch_to_cold(e->code, if_zero(X17));
    move(&e->code->cold, X16, X0);
    call_data_hook(&e->code->cold, DATA_PROBE_RETURN, 0);
    jump(&e->code->cold, *e->at);
}

void emit_data_probes(struct emitter *e, const struct isa_instruction *instruction,
                      unsigned index) {
    struct isa_data_access access = e->plan->data->accesses[index][0];
    forget_scratch(e);
    if (!index && e->plan->data->entry)
        probe_entry(e);
    if (instruction->traits->access_count && access.probe == DATA_PROBE_FIXED) {
        probe_fixed(e, (uint64_t)isa_address_form(instruction, 0).offset, access);
    } else if (instruction->traits->access_count && access.probe == DATA_PROBE_MOVING) {
        compute_plain_address(e, instruction);
        probe_moving(e, access.site);
    }
    if (instruction->traits->ending == ISA_END_RETURN)
        probe_return(e);
}

struct isa_address_form isa_address_form(const struct isa_instruction *instruction,
                                         unsigned access) {
    const struct shape *shape = shape_of(instruction->traits);
    unsigned base = field_of(word_of(instruction), FIELD_N);
    RUNTIME_CHECK(!access);
    if (shape->addressing == ADDRESS_LITERAL)
        return (struct isa_address_form){.kind = ADDRESS_FIXED,
                                         .offset = (int64_t)relative_target_of(instruction)};
    if (shape->addressing != ADDRESS_BLOCK && base == SP)
        return (struct isa_address_form){.kind = ADDRESS_STACK};
    if (shape->addressing > ADDRESS_POST_INDEX || shape->kind != KIND_PLAIN)
        return (struct isa_address_form){.kind = ADDRESS_MOVING};
    int64_t displacement = displacement_of(instruction);
    return (struct isa_address_form){.kind = ADDRESS_MOVING,
                                     .base = base + 1,
                                     .offset = shape->addressing == ADDRESS_OFFSET ? displacement
                                               : shape->addressing == ADDRESS_PRE_INDEX
                                                   ? 0
                                                   : -displacement,
                                     .moves_base = shape->addressing != ADDRESS_OFFSET};
}
