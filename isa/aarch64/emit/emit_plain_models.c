/* Emits the probes for Valgrind's models. Each handles the usual case, a hit or a saturated
 * counter, and otherwise calls a hook. All caches feed one last level, so every probe comes just
 * before its own instruction, in the order that Valgrind would see them.
 *
 * Runs during translation, under the vm's lock. */
#include "isa/aarch64/emit/emit_plain_models.h"

#include "isa/valgrind_view.h"

/* Stamps the line that x17 points to. */
static void stamp(cursor at) {
    load(at, X16, THREAD(filters.plain.clock));
    add_constant(at, X16, X16, 1);
    store(at, X16, THREAD(filters.plain.clock));
    store(at, X16, from(X17, offsetof(struct stamped_line, stamp)));
}

/* Goes to the next cold code unless x17 points to this value. */
static void expect_word(struct isa_code *code, uint64_t value) {
    cursor at = &code->hot;
    load(at, X16, from(X17, 0));
    load_constant(code, BANK, value);
    operate(at, OP_EOR, X16, X16, BANK);
    regain_bank(at);
    branch_to_cold(code, if_not_zero(X16));
}

/* An instruction is aligned, and so lies in one line. */
void probe_plain_fetch(struct isa_code *code, const struct stamped_cache *cache, uint64_t address,
                       unsigned size, uint32_t site) {
    cursor at = &code->hot, cold = &code->cold;
    uint64_t line = stamped_line_of(cache, address);
    if (line == stamped_line_of(cache, address + size - 1)) {
        load(at, X17, THREAD(filters.plain.code_lines));
        add_constant(at, X17, X17,
                     (int64_t)(stamped_filter_index(cache, line) * sizeof(struct stamped_line)));
        expect_word(code, line);
        stamp(at);
    } else { /* a client request, which Valgrind takes for one long instruction */
        jump(at, *cold);
    }
    move_constant(cold, X16, address);
    move_constant(cold, X17, size);
    call_hook(cold, THREAD(hooks.fetch), site);
    jump(cold, *at);
}

/* The filter's entry is chosen by the first byte's line, and compared with the last byte's. */
static void probe_plain_access(struct emitter *e, const struct plain_probe *probe,
                               const struct isa_instruction *instruction) {
    enum { ENTRY_SHIFT = __builtin_ctz(sizeof(struct stamped_line)) };
    const struct stamped_cache *cache = &e->plan->plain_models->data;
    cursor at = e->at, cold = &e->code->cold;
    int64_t span = (int64_t)probe->size * probe->parts;
    RUNTIME_CHECK(probe->slot == 0 && span <= UINT8_MAX);
    compute_plain_address(e, instruction);
    load(at, X17, THREAD(filters.plain.data_lines));
    extract(at, BANK, X16, cache->line_shift, __builtin_ctz(STAMPED_FILTER_SIZE));
    operate(at, OP_ADD | shifted_left(ENTRY_SHIFT), X17, X17, BANK);
    load(at, BANK, from(X17, offsetof(struct stamped_line, address)));
    add_constant(at, X16, X16, span - 1);
    operate(at, OP_EOR, BANK, BANK, X16);
    shift_right(at, BANK, BANK, cache->line_shift);
    branch_to_cold(e->code, if_not_zero(BANK));
    regain_bank(at);
    stamp(at);
    add_constant(cold, X16, X16, 1 - span);
    move_constant(cold, X17, (uint64_t)probe->size << PLAIN_PART_SHIFT | (uint64_t)span);
    call_hook(cold, THREAD(hooks.access), probe->site);
    jump(cold, *at);
}

static void count_parts(struct emitter *e, const struct plain_probe *probe) {
    add_to_memory(e->at, in_bank(probe->counter), probe->parts);
    load_constant(e->code, X17, probe->increment);
    operate(e->at, OP_ADD, TOTALS, TOTALS, X17);
}

const struct plain_probe *emit_plain_probes(struct emitter *e, const struct plain_probe *probe,
                                            const struct isa_instruction *instruction,
                                            unsigned index) {
    for (; probe->instruction == index; probe++) {
        if (probe->kind == PLAIN_FETCH)
            probe_plain_fetch(e->code, &e->plan->plain_models->code, instruction->address,
                              probe->size, probe->site);
        else if (probe->kind == PLAIN_RETRY)
            probe_plain_direction(e->code, instruction->address, false, probe->site);
        else
            probe_plain_access(e, probe, instruction);
        if (probe->counter)
            count_parts(e, probe);
        forget_scratch(e);
    }
    return probe;
}

/* Does the rest of plain_mispredicts_direction, for a counter that x16 was found in. Other threads
 * may change it meanwhile, which can lose an update but never leaves it out of range. */
static void train_counter(cursor at, struct address counter, bool taken, uint32_t site,
                          const uint8_t *back) {
    if (taken)
        add_constant(at, X16, X16, PLAIN_SURELY_TAKEN + 1);
    else
        add_constant(at, X16, X16, -1);
    transfer(at, STORE, BYTE, X16, counter);
    add_constant(at, X16, X16, taken ? -PLAIN_SURELY_TAKEN : 0);
    uint8_t *was_right = branch_ahead(at, if_zero(X16));
    call_hook(at, THREAD(hooks.mispredict), site);
    land(at, was_right);
    jump(at, back);
}

void probe_plain_direction(struct isa_code *code, uint64_t branch_address, bool taken,
                           uint32_t site) {
    cursor at = &code->hot;
    struct address history = reach(at, BYTE, THREAD(filters.plain.history), BANK);
    transfer(at, LOAD, BYTE, X16, history);
    load(at, X17, THREAD(filters.plain.models));
    operate(at, OP_ADD, X17, X17, X16);
    add_constant(at, X16, X16, taken);
    shift_left(at, X16, X16, 1);
    transfer(at, STORE, BYTE, X16, history);
    regain_bank(at);
    size_t row = offsetof(struct plain_models, counters) +
                 plain_counter_row(branch_address / ISA_INSTRUCTION_ALIGNMENT);
    struct address counter = reach(at, BYTE, from(X17, (int64_t)row), X17);
    transfer(at, LOAD, BYTE, X16, counter);
    add_constant(at, X16, X16, taken ? -PLAIN_SURELY_TAKEN : 0);
    branch_to_cold(code, if_not_zero(X16));
    train_counter(&code->cold, counter, taken, site, *at);
}

void probe_plain_target(struct isa_code *code, uint64_t branch_address, uint64_t target,
                        uint32_t site) {
    size_t entry = offsetof(struct plain_models, targets) +
                   branch_address / ISA_INSTRUCTION_ALIGNMENT % PLAIN_TARGETS * sizeof(uint64_t);
    load(&code->hot, X17, THREAD(filters.plain.models));
    add_constant(&code->hot, X17, X17, (int64_t)entry);
    expect_word(code, target);
    move_constant(&code->cold, X16, branch_address);
    move_constant(&code->cold, X17, target);
    call_hook(&code->cold, THREAD(hooks.indirect), site);
    jump(&code->cold, code->hot);
}
