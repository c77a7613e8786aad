/* Translates a block: copies its instructions, with its counts before them and its exits after.
 *
 * Runs under the vm's lock. */
#include "isa/aarch64/emit/emit_meter.h"
#include "isa/aarch64/emit/emit_plain_models.h"
#include "isa/aarch64/emit/patch.h"

enum { HEAT_PER_REPORT = 512 };

/* ---- The guest's instructions ---- */

static uint8_t emit_copy(struct emitter *e, const struct isa_instruction *instruction) {
    const struct shape *shape = shape_of(instruction->traits);
    put(e->at, begin_instruction(e, shape, word_of(instruction)));
    return end_instruction(e, shape, word_of(instruction));
}

static uint8_t emit_literal_load(struct emitter *e, const struct isa_instruction *instruction) {
    const struct shape *shape = shape_of(instruction->traits);
    uint32_t word = begin_instruction(e, shape, word_of(instruction));
    unsigned base = take_temporary(e);
    load_constant(e->code, base, relative_target_of(instruction));
    put(e->at, literal_as_based(word, base));
    return end_instruction(e, shape, word_of(instruction));
}

/* Leaves the target of an indirect branch in x16. */
static void load_target(struct emitter *e, const struct isa_instruction *instruction) {
    const struct shape *shape = shape_of(instruction->traits);
    uint32_t word = word_of(instruction);
    if (shape->kind == KIND_BR) {
        unsigned target = register_in(shape, word, FIELD_N);
        move(e->at, X16, guest_value(e, target, e->held[1] == target ? X17 : X16));
        return;
    }
    struct signed_branch signed_branch = signed_branch_of(shape, word);
    unsigned modifier = guest_value(e, signed_branch.modifier, X17);
    move(e->at, X16, guest_value(e, signed_branch.target, X16));
    enum { KEY_B = 1 << 10, NO_MODIFIER = 1 << 13 };
    put(e->at, 0xdac11000 | (signed_branch.uses_key_b ? KEY_B : 0) | /* autia and its like */
                   (modifier == ZERO ? NO_MODIFIER : 0) | fields(X16, modifier, 0));
}

/* The part of a jump, call or return that the guest can see. */
static void emit_transfer(struct emitter *e, const struct isa_instruction *instruction) {
    enum isa_ending ending = instruction->traits->ending;
    if (ending == ISA_END_RETURN && e->plan->meter.stops && !e->plan->traced)
        probe_metered_return(e);
    if (shape_of(instruction->traits)->kind != KIND_B)
        load_target(e, instruction);
    if (ending == ISA_END_CALL || ending == ISA_END_INDIRECT_CALL)
        load_constant(e->code, LINK, instruction->address + INSTRUCTION_SIZE);
}

/* Returns the state for the instruction's mark. */
static uint8_t emit_instruction(struct emitter *e, const struct isa_instruction *instruction) {
    const struct shape *shape = shape_of(instruction->traits);
    switch ((enum kind)shape->kind) {
    case KIND_ADR:
        set_guest_register(e, register_in(shape, word_of(instruction), FIELD_D),
                           relative_target_of(instruction));
        return 0;
    case KIND_LITERAL:
        return emit_literal_load(e, instruction);
    case KIND_B:
    case KIND_BR:
    case KIND_BR_SIGNED:
        emit_transfer(e, instruction);
        return 0;
    case KIND_LOAD_EXCLUSIVE:
        return emit_load_exclusive(e, instruction);
    case KIND_STORE_EXCLUSIVE:
        return emit_store_exclusive(e, instruction);
    case KIND_CLEAR_EXCLUSIVE:
        store(e->at, ZERO, THREAD(registers.reservation.address));
        return emit_copy(e, instruction);
    case KIND_B_COND: /* the block's ending has these three */
    case KIND_CBZ:
    case KIND_TBZ:
    case KIND_LANDING_PAD: /* the code cache is not guarded */
    case KIND_SYSTEM_CALL:
    case KIND_EMULATED:
        return 0;
    default:
        return word_of(instruction) == NOP ? 0 : emit_copy(e, instruction);
    }
}

/* ---- Entry ---- */

/* Emits code that takes the stale exit unless the guest's bytes are still the ones that were
 * translated. */
static void check_source(struct emitter *e, const struct isa_block *block) {
    const uint8_t *stale = isa_emit_exit(e->code, e->plan->stale_exit);
    load_constant(e->code, X16, block->address);
    for (unsigned done = 0; done < block->size; done += sizeof(uint64_t)) {
        enum width width = block->size - done < sizeof(uint64_t) ? WORD : DOUBLE;
        uint64_t expected = 0;
        __builtin_memcpy(&expected, block->bytes + done, 1U << width);
        transfer(e->at, LOAD, width, X17, from(X16, done));
        load_constant(e->code, BANK, expected);
        operate(e->at, OP_EOR, X17, X17, BANK);
        branch_far(e->code, if_not_zero(X17), stale);
    }
    regain_bank(e->at);
}

/* It destroys x17. */
static void add_to_totals(struct isa_code *code, uint64_t amount) {
    if (amount < 4096) {
        add_constant(&code->hot, TOTALS, TOTALS, (int64_t)amount);
        return;
    }
    load_constant(code, X17, amount);
    operate(&code->hot, OP_ADD, TOTALS, TOTALS, X17);
}

static void add_unless_due(struct emitter *e) {
    add_to_totals(e->code, e->plan->first_increment);
    poll_guard(e->code, e->code->cold);
    move_constant(&e->code->cold, X17, e->plan->first_increment);
    operate(&e->code->cold, OP_SUB, TOTALS, TOTALS, X17);
    isa_emit_exit(e->code, e->plan->poll_exit);
}

/* It destroys x16. */
static void add_second_increment(struct emitter *e, unsigned d) {
    int64_t amount = e->plan->second_increment;
    if (fits_signed(amount, 24)) {
        add_constant(e->at, d, d, amount);
        return;
    }
    load_constant(e->code, X16, (uint64_t)amount);
    operate(e->at, OP_ADD, d, d, X16);
}

static void count_block(struct emitter *e) {
    const struct isa_block_plan *plan = e->plan;
    cursor at = e->at;
    if (plan->is_in_gap)
        add_unless_due(e);
    else
        add_to_totals(e->code, plan->first_increment);
    if (plan->ran_mark) {
        move_constant(at, X17, 1);
        transfer(at, STORE, BYTE, X17, reach(at, BYTE, in_bank(plan->ran_mark), X16));
    }
    struct address correction = in_bank(plan->correction);
    if (plan->counter) {
        correction = add_to_memory(at, in_bank(plan->counter), 1);
        correction.offset += (int64_t)plan->correction - plan->counter;
    }
    bool is_corrected = (plan->simulates && !plan->plain_probes) || plan->is_in_gap;
    if (!is_corrected && !plan->second_increment)
        return;
    load(at, X17, THREAD(totals[1]));
    if (is_corrected) {
        load(at, X16, reach(at, DOUBLE, correction, X16));
        operate(at, OP_ADD, X17, X17, X16);
    }
    add_second_increment(e, X17);
    store(at, X17, THREAD(totals[1]));
}

/* The edge that leads here has fetched the first line. */
static void fetch_later_lines(struct emitter *e, const struct isa_block *block) {
    for (unsigned i = 1; i < block->count; i++) {
        uint64_t line = block->instructions[i].address >> LINE_SHIFT;
        if (line != block->instructions[i - 1].address >> LINE_SHIFT)
            probe_fetch(e->code, line, e->plan->fetch_sites[i]);
    }
}

static void emit_poll(struct emitter *e, const struct isa_block *block) {
    const struct isa_block_plan *plan = e->plan;
    const uint8_t *exit = isa_emit_exit(e->code, plan->poll_exit);
    if (plan->reports_heat) { /* x17 has the counter */
        extract(e->at, X17, X17, 0, __builtin_ctz(HEAT_PER_REPORT));
        branch_far(e->code, if_zero(X17), exit);
    }
    poll_guard(e->code, exit);
    if (plan->burns_fuel) {
        add_to_memory(e->at, THREAD(fuel), -(int64_t)block->count);
        branch_far(e->code, if_negative(X17), exit);
    }
}

static void emit_entry(struct emitter *e, const struct isa_block *block) {
    const struct isa_block_plan *plan = e->plan;
    put(e->at, NOP); /* for isa_divert_entry */
    if (plan->checked)
        check_source(e, block);
    if (plan->reports_heat) {
        RUNTIME_CHECK(!plan->counts);
        add_to_memory(e->at, in_bank(plan->counter), 1);
    }
    if (plan->polls && !plan->is_in_gap)
        emit_poll(e, block);
    if (plan->counts)
        count_block(e);
    if (plan->simulates && !plan->plain_probes)
        fetch_later_lines(e, block);
}

void isa_plan_entry(const struct isa_block *block, const struct isa_block_plan *plan,
                    enum isa_flags incoming, struct isa_translation *result) {
    (void)block, (void)plan, (void)incoming;
    result->entry_flags = result->exit_flags =
        ISA_FLAGS_DEAD; /* which leaves them where they are */
}

/* ---- Exits ---- */

static void emit_exit_jump(struct emitter *e, struct isa_translation *result, unsigned exit) {
    result->exits[exit] = (struct isa_jump){*e->at, isa_emit_exit(e->code, e->plan->exits[exit])};
    jump(e->at, result->exits[exit].stub);
}

static uint32_t test_of(struct emitter *e, const struct isa_instruction *instruction) {
    enum { ALWAYS = 14 };
    const struct shape *shape = shape_of(instruction->traits);
    uint32_t word = word_of(instruction);
    if (shape->kind != KIND_B_COND)
        return test_in(begin_instruction(e, shape, word));
    /* The last two conditions always hold, and neither is the other's opposite. */
    return word % 16 >= ALWAYS ? if_zero(ZERO) : 0x54000000 | word % 16;
}

static void emit_ending(struct emitter *e, const struct isa_block *block,
                        struct isa_translation *result) {
    if (block->ending == ISA_END_BRANCH) {
        uint32_t test = test_of(e, &block->instructions[block->count - 1]);
        const uint8_t *stub = isa_emit_exit(e->code, e->plan->exits[1]);
        result->exits[1] = (struct isa_jump){site_of_veneer(branch_far(e->code, test, stub)), stub};
    }
    if (block->ending == ISA_END_RETURN && !e->plan->traced)
        emit_return(e->code, e->plan);
    else
        emit_exit_jump(e, result, block->ending == ISA_END_JUMP || block->ending == ISA_END_CALL);
}

void isa_emit_block(struct isa_code *code, const struct isa_block *block,
                    const struct isa_block_plan *plan, struct isa_translation *result,
                    struct isa_mark *marks) {
    struct emitter emitter = {.code = code, .at = &code->hot, .plan = plan}, *e = &emitter;
    RUNTIME_CHECK(block->count >= 1 && block->count <= ISA_MAX_BLOCK);
    RUNTIME_CHECK(!plan->traced || !(plan->counts || plan->simulates));
    result->is_fixed =
        plan->is_hot && !plan->checked && !plan->polls && !plan->counts && !plan->simulates;
    result->entry = code->hot;
    if (!result->is_fixed)
        emit_entry(e, block);
    forget_scratch(e);
    const struct plain_probe *plain_probe = plan->simulates ? plan->plain_probes : NULL;
    for (unsigned i = 0; i < block->count; i++) {
        const struct isa_instruction *instruction = &block->instructions[i];
        marks[i] = (struct isa_mark){code->hot - result->entry, INSTRUCTION_SIZE, 0};
        if (plain_probe)
            plain_probe = emit_plain_probes(e, plain_probe, instruction, i);
        if (plan->meter.store_size && isa_is_watched(instruction, &plan->meter))
            probe_watched_store(e, instruction, i);
        if (plan->data)
            emit_data_probes(e, instruction, i);
        if (instruction->traits->access_count || instruction->traits->prefetches)
            watch_access(e, instruction, i);
        marks[i].state = emit_instruction(e, instruction);
    }
    emit_ending(e, block, result);
    _Static_assert(ISA_CODE_RESERVE <= UINT16_MAX, "a mark's offset must fit");
}
