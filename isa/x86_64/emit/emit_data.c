/* Emits the probes of isa/data_probes.h. Runs during translation, under the vm's lock. */
#include "isa/x86_64/emit/emit_data.h"

#include "isa/data_probes.h"
#include "isa/x86_64/emit/emit_access.h"

#define TABLE(field) offsetof(struct isa_data_tables, field)

struct isa_address_form isa_address_form(const struct isa_instruction *instruction,
                                         unsigned access) {
    const struct shape *shape = shape_of(instruction->traits);
    const struct memory_operand *operand = &shape->accessed[access];
    if (is_constant(shape, operand))
        return (struct isa_address_form){ADDRESS_FIXED, 0, (int64_t)constant_address(instruction),
                                         false};
    if (operand->segment == SEGMENT_FS)
        return (struct isa_address_form){.kind = ADDRESS_THREAD_LOCAL};
    if (operand->base == X86_RSP && operand->segment == SEGMENT_FLAT)
        return (struct isa_address_form){.kind = ADDRESS_STACK};
    if (!is_flat(shape, operand) || operand->base >= X86_NO_REGISTER ||
        operand->index != X86_NO_REGISTER || shape->traits.lanes)
        return (struct isa_address_form){.kind = ADDRESS_MOVING};
    return (struct isa_address_form){
        ADDRESS_MOVING, operand->base + 1,
        operand->is_explicit ? displacement_of(instruction) : operand->bias, false};
}

static struct address in_tables(const struct emitter *e, size_t offset) {
    return in_bank(e->plan->data->tables + offset);
}

/* An entry of 8 bytes, r9 entries on from the offset. */
static struct address at_slot(const struct emitter *e, size_t offset) {
    struct address address = in_tables(e, offset);
    address.index = X86_R9;
    address.scale_log2 = 3;
    return address;
}

/* With an index, an address must go through gs, as memory_form would replace all of it. */
static uint8_t *slot_form(uint8_t *p, enum width width, uint8_t opcode, unsigned reg,
                          struct address address) {
    p = put_rex(put(p, 0x65, 1), width, reg, address.index, address.base);
    return put_address(put(p, opcode, 1), reg, address);
}

static uint8_t *call_hook(uint8_t *p, enum data_probe probe, uint32_t number, const uint8_t *back) {
    return call_slow_path(p, routines.data, number << DATA_PROBE_BITS | probe, back);
}

static void probe_moving(struct emitter *e, uint32_t site) {
    enum { EXCLUSIVE_OR = 6, XOR_FROM = 0x33, COMPARE = 0x39, INCREMENT = 0xff };
    size_t first_slot = data_slot_index(site, 0) * sizeof(uint64_t);
    _Static_assert(sizeof(struct isa_data_slot) == sizeof(uint64_t), "one scale serves both");
    uint8_t *p = store(e->p, in_tables(e, TABLE(address)), X86_R9);
    p = shift_right(move(p, X86_R10, X86_R9), QWORD, X86_R10, DATA_TAG_SHIFT);
    p = shift_right(p, DWORD, X86_R9, DATA_GRANULE_SHIFT - 2);
    p = with_constant(p, DWORD, AND, X86_R9, (DATA_GRANULES - 1) * sizeof(uint32_t));
    p = memory_form(
        p, DWORD, XOR_FROM, X86_R10,
        in_thread_at(X86_R9, ISA_BANK_OFFSET + e->plan->data->tables + TABLE(granules)));
    p = put(p, 0xcab70f45, 4); /* movzx r9d, r10w */
    if (data_site_salt(site))
        p = with_constant(p, DWORD, (enum arithmetic)EXCLUSIVE_OR, X86_R10,
                          (int32_t)data_site_salt(site));
    p = slot_form(p, DWORD, COMPARE, X86_R10, at_slot(e, TABLE(slots) + first_slot));
    p = branch(p, IF_NOT_ZERO, e->code->cold);
    e->p = slot_form(p, QWORD, INCREMENT, 0, at_slot(e, TABLE(counts) + first_slot));
    e->code->cold = call_hook(e->code->cold, DATA_PROBE_MOVING, site, e->p);
}

static void probe_fixed(struct emitter *e, uint64_t address, struct isa_data_access access) {
    uint64_t line = address >> LINE_SHIFT;
    size_t entry =
        (access.writes ? TABLE(writable) : TABLE(readable)) + line % DATA_LINES * sizeof(uint32_t);
    e->p = branch(compare_constant(e->p, 4, in_tables(e, entry), line), IF_NOT_ZERO, e->code->cold);
    e->code->cold = call_hook(e->code->cold, DATA_PROBE_FIXED, access.site, e->p);
}

static void probe_entry(struct emitter *e) {
    static const uint8_t arguments[] = {X86_RDI, X86_RSI, X86_RDX, X86_RCX};
    for (unsigned i = 0; i < sizeof arguments; i++)
        e->p = store(e->p, in_tables(e, TABLE(arguments) + i * sizeof(uint64_t)), arguments[i]);
    e->p = jump(store(e->p, in_tables(e, TABLE(stack_pointer)), X86_RSP), e->code->cold);
    e->code->cold = call_hook(e->code->cold, DATA_PROBE_ENTRY, e->plan->data->entry, e->p);
}

static void probe_return(struct emitter *e) {
    e->p = branch(compare(e->p, QWORD, in_tables(e, TABLE(return_from)), X86_RSP), IF_ZERO,
                  e->code->cold);
    e->code->cold = call_hook(move(e->code->cold, X86_R9, X86_RAX), DATA_PROBE_RETURN, 0, e->p);
}

/* Traced code keeps even flags that count as dead, as its exit does not compute them again. */
static void before_probe(struct emitter *e, const struct isa_instruction *instruction) {
    destroy_flags(e, instruction->live_flags || (e->plan->traced && e->flags != ISA_FLAGS_DEAD));
}

static void after_probe(struct emitter *e) {
    if (e->plan->traced)
        need_real_flags(e);
    take_scratch(e, X86_R9);
    take_scratch(e, X86_R10);
}

void emit_data_probes(struct emitter *e, const struct isa_instruction *instruction,
                      unsigned index) {
    const struct shape *shape = shape_of(instruction->traits);
    if (!index && e->plan->data->entry) {
        before_probe(e, instruction);
        probe_entry(e);
        after_probe(e);
    }
    for (unsigned i = 0; i < shape->traits.access_count; i++) {
        struct isa_data_access access = e->plan->data->accesses[index][i];
        if (access.probe == DATA_PROBE_NONE)
            continue;
        before_probe(e, instruction);
        if (access.probe == DATA_PROBE_FIXED) {
            probe_fixed(e, constant_address(instruction), access);
        } else {
            compute_address(e, instruction, &shape->accessed[i]);
            probe_moving(e, access.site);
        }
        after_probe(e);
    }
    if (shape->traits.ending == ISA_END_RETURN) {
        before_probe(e, instruction);
        probe_return(e);
        after_probe(e);
    }
}
