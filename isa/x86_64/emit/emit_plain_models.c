/* Emits the probes for Valgrind's models. Each checks that the model would stay as it is, and
 * otherwise calls a routine of plain_models.inc. All caches feed one last level, so every probe
 * comes just before its own instruction, in the order that Valgrind would see them.
 *
 * Runs during translation, under the vm's lock. */
#include "isa/x86_64/emit/emit_plain_models.h"

#include "isa/valgrind_view.h"
#include "isa/x86_64/emit/emit_access.h"

/* Goes to the next cold code unless the word at this offset from r9 has the value. */
static uint8_t *expect_word(uint8_t *p, const struct isa_code *code, size_t offset,
                            uint64_t value) {
    struct address word = at(X86_R9, (int32_t)offset);
    RUNTIME_CHECK(offset <= INT32_MAX);
    if (fits_32((int64_t)value))
        p = put(memory_form(p, QWORD, 0x81, CMP, word), value, 4);
    else
        p = compare(move_constant(p, X86_R10, value), QWORD, word, X86_R10);
    return branch(p, IF_NOT_ZERO, code->cold);
}

/* Checks that the lines of these bytes are the newest of their sets, which r9 points to. */
static uint8_t *expect_newest(uint8_t *p, const struct isa_code *code,
                              const struct plain_cache *cache, uint64_t first, uint64_t last) {
    p = expect_word(p, code, plain_set_offset(cache, first), first & cache->line_mask);
    if ((first ^ last) & cache->line_mask)
        p = expect_word(p, code, plain_set_offset(cache, last), last & cache->line_mask);
    return p;
}

static void probe_plain_fetch(struct emitter *e, const struct plain_probe *probe,
                              const struct isa_instruction *instruction, unsigned index) {
    const struct plain_cache *cache = &e->plan->plain_models->code;
    uint64_t first = instruction->address, last = first + probe->size - 1;
    /* If it starts in the line that was fetched last, that is still the newest of its set. */
    bool goes_on =
        index && !((first ^ (instruction[-1].address + instruction[-1].traits->length - 1)) &
                   cache->line_mask);
    e->p = load(e->p, X86_R9, THREAD(filters.plain.code_sets));
    e->p = expect_newest(e->p, e->code, cache, goes_on ? last : first, last);
    /* The routine looks up one line, and leaves an instruction that needs two to the hook. */
    bool needs_two = !goes_on && (first ^ last) & cache->line_mask;
    uint8_t *cold =
        move_constant(move_constant(e->code->cold, X86_R9, first), X86_R10, probe->size);
    e->code->cold = call_slow_path(
        cold, needs_two ? routines.plain_split_fetch : routines.plain_fetch, probe->site, e->p);
}

/* Checks that the bytes from the address in r9 lie within the newest line of its set. XOR with that
 * line's address leaves the offset in the line, or something larger than any offset. */
static uint8_t *expect_within_newest(uint8_t *p, const struct isa_code *code,
                                     const struct plain_cache *cache, unsigned size) {
    enum { MOVE = 0x8b, XOR = 0x33 };
    p = register_form(p, DWORD, MOVE, X86_R10, X86_R9);
    p = with_constant(p, DWORD, AND, X86_R10, (int32_t)cache->set_mask);
    if (cache->set_shift)
        p = shift_left(p, DWORD, X86_R10, cache->set_shift);
    p = load(add_from(p, X86_R10, THREAD(filters.plain.data_sets)), X86_R10, at(X86_R10, 0));
    p = register_form(p, QWORD, XOR, X86_R10, X86_R9);
    p = with_constant(p, QWORD, CMP, X86_R10, (int32_t)(cache->line_size - size));
    return branch(p, IF_ABOVE, code->cold);
}

static void probe_plain_access(struct emitter *e, const struct plain_probe *probe,
                               const struct isa_instruction *instruction) {
    const struct plain_cache *cache = &e->plan->plain_models->data;
    const struct shape *shape = shape_of(instruction->traits);
    const struct memory_operand *operand =
        probe->slot == VALGRIND_SCRATCH_SLOT ? NULL : &shape->accessed[probe->slot];
    unsigned span = probe->size * probe->parts;
    uint8_t *cold = e->code->cold;
    RUNTIME_CHECK(span <= cache->line_size && span <= UINT8_MAX);
    if (operand && is_constant(shape, operand)) {
        uint64_t address = constant_address(instruction);
        e->p = load(e->p, X86_R9, THREAD(filters.plain.data_sets));
        e->p = expect_newest(e->p, e->code, cache, address, address + span - 1);
        cold = move_constant(cold, X86_R9, address);
    } else {
        if (operand)
            compute_address(e, instruction, operand);
        else
            e->p = lea(e->p, X86_R9, at(X86_RSP, probe->stack_offset));
        e->p = expect_within_newest(e->p, e->code, cache, span);
    }
    cold = move_constant(cold, X86_R10, probe->size << PLAIN_PART_SHIFT | span);
    e->code->cold = call_slow_path(cold, routines.plain_access, probe->site, e->p);
}

static void count_parts(struct emitter *e, const struct plain_probe *probe) {
    regain_registers(e);
    e->p = put(memory_form(e->p, QWORD, 0x83, ADD, in_bank(probe->counter)), probe->parts, 1);
    e->p = register_form(move_constant(e->p, X86_R10, probe->increment), QWORD, 0x03, X86_R11,
                         X86_R10);
}

const struct plain_probe *emit_plain_probes(struct emitter *e, const struct plain_probe *probe,
                                            const struct isa_instruction *instruction,
                                            unsigned index) {
    for (; probe->instruction == index; probe++) {
        destroy_flags(e, instruction->live_flags);
        if (probe->kind == PLAIN_FETCH)
            probe_plain_fetch(e, probe, instruction, index);
        else if (probe->kind == PLAIN_RETRY)
            e->p = probe_plain_direction(e->p, e->code, instruction->address, false, probe->site);
        else
            probe_plain_access(e, probe, instruction);
        if (probe->counter)
            count_parts(e, probe);
        take_scratch(e, X86_R9);
        take_scratch(e, X86_R10);
    }
    return probe;
}

uint8_t *probe_plain_direction(uint8_t *p, struct isa_code *code, uint64_t branch_address,
                               bool taken, uint32_t site) {
    enum { LEA = 0x8d, STORE_BYTE = 0x88 };
    struct address counter = at(X86_R9, (int32_t)(offsetof(struct plain_models, counters) +
                                                  plain_counter_row(branch_address)));
    p = load_byte(p, X86_R9, THREAD(filters.plain.history));
    p = memory_form(p, DWORD, LEA, X86_R10, (struct address){X86_R9, X86_R9, 0, false, 2 * taken});
    p = memory_form(p, DWORD, STORE_BYTE, X86_R10, THREAD(filters.plain.history));
    p = add_from(p, X86_R9, THREAD(filters.plain.models));
    p = branch(compare_constant(p, 1, counter, taken ? PLAIN_SURELY_TAKEN : 0), IF_NOT_ZERO,
               code->cold);
    code->cold = call_slow_path(lea(code->cold, X86_R9, counter),
                                taken ? routines.plain_taken : routines.plain_not_taken, site, p);
    return p;
}

uint8_t *probe_plain_target(uint8_t *p, struct isa_code *code, uint64_t branch_address,
                            uint64_t target, uint32_t site) {
    size_t entry =
        offsetof(struct plain_models, targets) + branch_address % PLAIN_TARGETS * sizeof(uint64_t);
    p = expect_word(load(p, X86_R9, THREAD(filters.plain.models)), code, entry, target);
    uint8_t *cold =
        move_constant(move_constant(code->cold, X86_R9, branch_address), X86_R10, target);
    code->cold = call_slow_path(cold, routines.indirect, site, p);
    return p;
}
