/* Emits what comes before an instruction that accesses memory: code that computes the address, and
 * then either probes the L1 filter or notes the address for C. Runs during translation, under the
 * vm's lock. */
#include "isa/x86_64/emit/emit_access.h"
#include "isa/models/followed_lines.h"

/* Puts the address of an operand, without its segment, into r9. Leaves the flags alone. */
static void compute_offset(struct emitter *e, const struct isa_instruction *instruction,
                           const struct memory_operand *operand) {
    const struct shape *shape = shape_of(instruction->traits);
    bool is_short = shape->properties & SHAPE_SHORT_ADDRESS &&
                    (operand->is_explicit || operand->base != X86_RSP);
    int64_t displacement = operand->is_explicit ? displacement_of(instruction) : operand->bias;
    if (operand->base == X86_RIP)
        displacement += (int64_t)instruction->address + shape->traits.length;
    if (operand->base >= X86_NO_REGISTER && operand->index == X86_NO_REGISTER) {
        e->p =
            move_constant(e->p, X86_R9, is_short ? (uint32_t)displacement : (uint64_t)displacement);
    } else {
        if (shape->stolen_used)
            load_stolen(e, (is_stolen(operand->base) ? STOLEN_BIT(operand->base) : 0) |
                               (is_stolen(operand->index) ? STOLEN_BIT(operand->index) : 0));
        RUNTIME_CHECK(fits_32(displacement));
        struct address address = {operand->base, operand->index, operand->scale_log2, false,
                                  (int32_t)displacement};
        e->p = memory_form(e->p, is_short ? DWORD : QWORD, 0x8d, X86_R9, address);
    }
    take_scratch(e, X86_R9);
}

void compute_address(struct emitter *e, const struct isa_instruction *instruction,
                     const struct memory_operand *operand) {
    compute_offset(e, instruction, operand);
    if (operand->segment == SEGMENT_FLAT)
        return;
    e->p = load(e->p, X86_R10,
                operand->segment == SEGMENT_FS ? THREAD(registers.fs_base)
                                               : THREAD(registers.gs_base));
    e->p = lea(e->p, X86_R9, at_sum(X86_R9, X86_R10));
    take_scratch(e, X86_R10);
}

enum { DATA_FILTER = offsetof(struct isa_thread, filters.data.filter) };

/* Probes the access whose address is in r9. The filter entry is chosen by the first byte's line and
 * compared with the last byte's, so an access that straddles two lines always takes the slow
 * path. */
static void probe_access(struct emitter *e, const struct isa_traits *traits, unsigned index,
                         uint32_t site) {
    unsigned size = traits->accesses[index].size;
    uint8_t *p =
        size > 1 ? lea(e->p, X86_R10, at(X86_R9, (int32_t)size - 1)) : move(e->p, X86_R10, X86_R9);
    p = shift_right(p, DWORD, X86_R9, LINE_SHIFT - 2);
    p = shift_right(p, QWORD, X86_R10, LINE_SHIFT);
    p = with_constant(p, DWORD, AND, X86_R9, (int32_t)filter_offset(L1_FILTER_SIZE - 1));
    p = compare(p, DWORD, in_thread_at(X86_R9, DATA_FILTER), X86_R10);
    e->p = branch(p, IF_NOT_ZERO, e->code->cold);
    e->code->cold = call_slow_path(
        e->code->cold, traits->lanes ? routines.masked_access : routines.access, site, e->p);
}

static void probe_constant_access(struct emitter *e, uint64_t address, unsigned size,
                                  uint32_t site) {
    uint32_t offset = filter_offset(address >> LINE_SHIFT);
    uint64_t last_line = (address + size - 1) >> LINE_SHIFT;
    e->p = branch(compare_constant(e->p, 4, in_thread(DATA_FILTER + offset), last_line),
                  IF_NOT_ZERO, e->code->cold);
    uint8_t *cold = move_constant(move_constant(e->code->cold, X86_R9, offset), X86_R10, last_line);
    e->code->cold = call_slow_path(cold, routines.access, site, e->p);
}

static struct address noted(size_t slot) {
    return in_thread(offsetof(struct isa_thread, addresses) + slot * sizeof(uint64_t));
}

static void note_mask(struct emitter *e, const struct shape *shape, size_t slot) {
    RUNTIME_CHECK(shape->traits.access_count == 1);
    unsigned size = shape->traits.accesses[0].size, count = isa_lane_count(shape->traits.lanes),
             mask = shape->detail;
    if (shape->properties & SHAPE_EVEX) /* kmovq or kmovw r10, k; the first needs AVX-512BW */
        e->p = put(e->p, (count > 16 ? 0xd093fb61c4 : 0xd0937861c4) | (uint64_t)mask << 32, 5);
    else /* vmovmskps or vmovmskpd r10d, xmm or ymm */
        e->p = put(e->p,
                   0xd0507841c4 | (mask < 8) << 13 | (size == 32) << 18 |
                       (size == 8 * count) << 16 | (uint64_t)(mask & 7) << 32,
                   5);
    e->p = store(e->p, noted(slot), X86_R10);
    take_scratch(e, X86_R10);
}

static void probe_accesses(struct emitter *e, const struct isa_instruction *instruction,
                           const uint32_t *sites) {
    const struct shape *shape = shape_of(instruction->traits);
    for (unsigned i = 0; i < shape->traits.access_count; i++) {
        const struct memory_operand *operand = &shape->accessed[i];
        if (instruction->covered & 1 << i)
            continue;
        destroy_flags(e, instruction->live_flags);
        if (shape->traits.lanes) {
            compute_address(e, instruction, operand);
            e->p = store(e->p, noted(0), X86_R9);
            note_mask(e, shape, 1);
            e->p = put(memory_form(e->p, QWORD, 0xc7, 0, noted(2)),
                       shape->traits.accesses[i].size << 8 | shape->traits.lanes, 4);
            probe_access(e, &shape->traits, i, sites[i]);
        } else if (is_constant(shape, operand)) {
            probe_constant_access(e, constant_address(instruction), shape->traits.accesses[i].size,
                                  sites[i]);
        } else {
            compute_address(e, instruction, operand);
            probe_access(e, &shape->traits, i, sites[i]);
        }
        take_scratch(e, X86_R9);
        take_scratch(e, X86_R10);
    }
}

static void probe_followed_lines(struct emitter *e, const struct isa_instruction *instruction,
                                 const uint32_t *sites) {
    const struct shape *shape = shape_of(instruction->traits);
    for (unsigned i = 0; i < shape->traits.access_count; i++) {
        if (instruction->covered & 1 << i)
            continue;
        destroy_flags(e, instruction->live_flags);
        clean(e, STOLEN_BIT(X86_R9) | STOLEN_BIT(X86_R10));
        compute_address(e, instruction, &shape->accessed[i]);
        uint8_t *p =
            move_constant(shift_right(e->p, QWORD, X86_R9, LINE_SHIFT), X86_R10, GOLDEN_RATIO_64);
        p = put(p, 0xd1af0f4d, 4); /* imul r10, r9 */
        e->p =
            branch(shift_right(p, QWORD, X86_R10, 64 - FOLLOWED_LINE_BITS), IF_ZERO, e->code->cold);
        e->code->cold = call_slow_path(e->code->cold, routines.data, sites[i], e->p);
        take_scratch(e, X86_R10);
    }
}

static void note_accesses(struct emitter *e, const struct isa_instruction *instruction,
                          unsigned index) {
    const struct shape *shape = shape_of(instruction->traits);
    for (unsigned i = 0; i < shape->traits.access_count || i < shape->traits.prefetches; i++) {
        size_t slot = index * ISA_MAX_ACCESSES + i;
        compute_address(e, instruction, &shape->accessed[i]);
        e->p = store(e->p, noted(slot), X86_R9);
        if (shape->traits.lanes)
            note_mask(e, shape, slot + 1);
    }
}

static uint8_t *note_time(uint8_t *p) {
    enum { STORE = 0x89, TIME = offsetof(struct isa_thread, string_started_at) };
    p = store(p, THREAD(string_scratch[0]), X86_RAX);
    p = store(p, THREAD(string_scratch[1]), X86_RDX);
    p = put(p, 0x310f, 2); /* rdtsc */
    p = memory_form(p, DWORD, STORE, X86_RAX, in_thread(TIME));
    p = memory_form(p, DWORD, STORE, X86_RDX, in_thread(TIME + 4));
    p = load(p, X86_RAX, THREAD(string_scratch[0]));
    return load(p, X86_RDX, THREAD(string_scratch[1]));
}

static void note_string_start(struct emitter *e) {
    if (e->plan->times_strings)
        e->p = note_time(e->p);
    e->p = store(e->p, THREAD(registers.string_start[0]), X86_RCX);
    e->p = store(e->p, THREAD(registers.string_start[1]), X86_RSI);
    e->p = store(e->p, THREAD(registers.string_start[2]), X86_RDI);
}

/* Stores what isa_gather_accesses needs. The instruction itself clears its mask. */
static void note_gather_start(struct emitter *e, const struct isa_instruction *instruction) {
    const struct shape *shape = shape_of(instruction->traits);
    struct memory_operand base = shape->operand;
    base.index = X86_NO_REGISTER;
    base.scale_log2 = 0;
    compute_address(e, instruction, &base);
    uint8_t *p = store(e->p, THREAD(registers.gather_base), X86_R9);
    unsigned index = shape->operand.index, mask = shape->first_register;
    if (shape->properties & SHAPE_EVEX) {
        uint64_t extension = (index & 8 ? 0 : 0x80) | (index & 16 ? 0 : 0x10) | 0x61;
        p = put(p, 0x7f487e006265 | extension << 16, 6); /* vmovdqu32 gs:[...], zmm */
        p = put_address(p, index, THREAD(registers.gather_indices));
        p = put(p, 0x91f8c565, 4); /* kmovw gs:[...], k */
    } else {
        p = put(p, 0x7f7ec565 | (index & 8 ? 0 : 0x800000), 4); /* vmovdqu gs:[...], ymm */
        p = put_address(p, index, THREAD(registers.gather_indices));
        p = put(p, 0x7f7ec565 | (mask & 8 ? 0 : 0x800000), 4);
    }
    e->p = put_address(p, mask, THREAD(registers.gather_mask));
}

void watch_accesses(struct emitter *e, const struct isa_instruction *instruction, unsigned index) {
    const struct isa_block_plan *plan = e->plan;
    enum isa_ending ending = instruction->traits->ending;
    if (ending == ISA_END_STRING)
        note_string_start(e);
    else if (ending == ISA_END_GATHER && (plan->traced || plan->simulates))
        note_gather_start(e, instruction);
    else if (plan->traced)
        note_accesses(e, instruction, index);
    else if (plan->is_in_gap && ending != ISA_END_GATHER)
        probe_followed_lines(e, instruction, plan->access_sites[index]);
    else if (plan->simulates && !plan->plain_probes)
        probe_accesses(e, instruction, plan->access_sites[index]);
}
