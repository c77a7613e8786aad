/* Translates a block: copies its instructions, with its counts before them and its exits after.
 *
 * Runs under the vm's lock. */
#include "isa/x86_64/decode/flags_again.h"
#include "isa/x86_64/emit/emit_access.h"
#include "isa/x86_64/emit/emit_data.h"
#include "isa/x86_64/emit/emit_meter.h"
#include "isa/x86_64/emit/emit_plain_models.h"
#include "isa/x86_64/emit/readdress.h"
#include "isa/x86_64/kernel/clipped_state.h"

enum { HEAT_PER_REPORT = 512 };

static void watch_store(struct emitter *e, const struct isa_instruction *instruction,
                        unsigned index) {
    if (!e->plan->traced)
        destroy_flags(e, instruction->live_flags);
    regain_registers(e);
    e->p = probe_watched_store(e->p, e->code, e->plan, instruction, index);
    take_scratch(e, X86_R9);
    take_scratch(e, X86_R10);
}

STEP mark_state(const struct emitter *e, struct isa_mark *mark) {
    mark->state = (e->flags == ISA_FLAGS_SAVED ? MARK_FLAGS_SAVED : 0) |
                  (e->totals_saved ? MARK_TOTALS_SAVED : 0) |
                  (has_saved_cycles() ? MARK_CYCLES_SAVED : 0) | e->dirty << MARK_DIRTY_SHIFT;
}

STEP prepare_stolen(struct emitter *e, const struct shape *shape) {
    if (shape->stolen_used & STOLEN_BIT(X86_R11))
        free_r11(e);
    if (shape->stolen_used & STOLEN_BIT(X86_R8))
        free_r8(e);
    if (shape->stolen_read)
        load_stolen(e, shape->stolen_read);
}

/* Runs an instruction whose operand is relative to rip or gs, through a register instead. */
static void emit_readdressed(struct emitter *e, const struct isa_instruction *instruction,
                             struct isa_mark *mark) {
    const struct shape *shape = shape_of(instruction->traits);
    if (shape->properties & SHAPE_IS_LEA && !(shape->properties & SHAPE_SHORT_ADDRESS)) {
        uint64_t value = constant_address(instruction);
        prepare_stolen(e, shape);
        e->p = move_constant(e->p, shape->first_register,
                             shape->properties & SHAPE_WIDE ? value : (uint32_t)value);
        return;
    }
    if (is_constant(shape, &shape->operand) && !(shape->properties & SHAPE_CLIPS_STATE)) {
        prepare_stolen(e, shape);
        mark_state(e, mark);
        uint8_t *end = readdress_in_place(e->p, instruction);
        if (end) {
            e->p = end;
            return;
        }
    }
    clean_all(e);
    compute_address(e, instruction, &shape->operand);
    if (shape->properties & SHAPE_CLIPS_STATE) {
        destroy_flags(e, instruction->live_flags);
        take_scratch(e, X86_R10);
        mark_state(e, mark);
        mark->state |= MARK_RAX_BORROWED;
        e->p = emit_with_clipped_state(e->p, instruction);
        return;
    }
    if (shape->properties & SHAPE_HIGH_BYTE) {
        e->p = move(move(e->p, X86_R10, X86_RSI), X86_RSI, X86_R9);
        take_scratch(e, X86_R10);
        mark_state(e, mark);
        mark->state |= MARK_RSI_BORROWED;
        e->p = move(readdress(e->p, instruction, X86_RSI), X86_RSI, X86_R10);
        return;
    }
    /* Beside its address, no instruction names more than two general registers. */
    unsigned named = shape->stolen_named;
    unsigned base = X86_R8 + __builtin_ctz(~(named | STOLEN_BIT(X86_R8)));
    RUNTIME_CHECK(base <= X86_R11);
    if (base == X86_R11 || named & STOLEN_BIT(X86_R11))
        free_r11(e);
    if (named & STOLEN_BIT(X86_R8))
        free_r8(e);
    if (base != X86_R9)
        e->p = move(e->p, base, X86_R9);
    take_scratch(e, base);
    load_stolen(e, shape->stolen_read & named);
    mark_state(e, mark);
    e->p = readdress(e->p, instruction, base);
}

STEP emit_plain(struct emitter *e, const struct isa_instruction *instruction, uint8_t live_after,
                struct isa_mark *mark) {
    const struct shape *shape = shape_of(instruction->traits);
    if (e->flags == ISA_FLAGS_SAVED &&
        (flags_read_by(instruction) ||
         (shape->flags_written && live_after & ~shape->flags_written)))
        need_real_flags(e);
    if (shape->properties & SHAPE_SETS_RARE_FLAGS)
        e->p = put(memory_form(e->p, DWORD, 0xc6, 0, THREAD(anchor.rare_flags)), 1, 1);
    if (shape->properties & SHAPE_READDRESSED) {
        emit_readdressed(e, instruction, mark);
    } else {
        prepare_stolen(e, shape);
        mark_state(e, mark);
        memcpy(e->p, instruction->bytes, 16);
        e->p += shape->traits.length;
    }
    if (shape->stolen_written)
        store_stolen(e, shape->stolen_written);
    if (shape->flags_written)
        e->flags = ISA_FLAGS_REAL;
}

static void load_target(struct emitter *e, const struct isa_instruction *instruction) {
    const struct shape *shape = shape_of(instruction->traits);
    const struct memory_operand *operand = &shape->operand;
    bool is_in_memory = shape->first_register == X86_NO_REGISTER;
    if (is_in_memory && is_constant(shape, operand) &&
        is_nearby(e->p, (void *)constant_address(instruction))) {
        regain_registers(e);
        e->p = nearby_form(e->p, QWORD, 0x8b, X86_R9, (void *)constant_address(instruction));
    } else if (is_in_memory && operand->base != X86_RIP && is_flat(shape, operand) &&
               !shape->stolen_used) {
        regain_registers(e);
        e->p = load(e->p, X86_R9,
                    (struct address){operand->base, operand->index, operand->scale_log2, false,
                                     (int32_t)displacement_of(instruction)});
    } else if (is_in_memory) {
        compute_address(e, instruction, &shape->operand);
        regain_registers(e);
        e->p = load(e->p, X86_R9, at(X86_R9, 0));
    } else if (is_stolen(shape->first_register)) {
        e->p = load(e->p, X86_R9, home_of(shape->first_register));
    } else {
        e->p = move(e->p, X86_R9, shape->first_register);
    }
    regain_registers(e);
}

static void push_return_address(struct emitter *e, uint64_t address) {
    if (fits_32((int64_t)address)) {
        e->p = push_constant(e->p, (int32_t)address);
    } else {
        e->p = push(move_constant(e->p, X86_R10, address), X86_R10);
        take_scratch(e, X86_R10);
    }
}

static void emit_jump_to_stub(struct emitter *e, struct isa_jump *result, const uint8_t *stub) {
    *result = (struct isa_jump){keep_in_line(e->p, JUMP_SIZE), stub};
    e->p = jump(result->at, stub);
}

static const uint8_t *emit_exit_stub(const struct emitter *e, unsigned exit) {
    const uint8_t *stub = e->code->cold;
    if (e->plan->tree.is_member)
        e->code->cold = release_registers(e->code->cold, held_by(e));
    isa_emit_exit(e->code, e->plan->exits[exit]);
    return stub;
}

static void emit_exit_jump(struct emitter *e, struct isa_translation *result, unsigned exit) {
    emit_jump_to_stub(e, &result->exits[exit], emit_exit_stub(e, exit));
}

static void emit_conditional(struct emitter *e, const struct isa_instruction *instruction,
                             struct isa_translation *result) {
    const struct shape *shape = shape_of(instruction->traits);
    if (shape->flags_read) {
        need_real_flags(e);
        RUNTIME_CHECK(e->flags & ISA_FLAGS_REAL);
    }
    if (shape->properties & SHAPE_COUNTING_BRANCH) {
        memcpy(e->p, instruction->bytes, 16);
        uint8_t *after = e->p += shape->traits.length;
        emit_exit_jump(e, result, 0);
        RUNTIME_CHECK(fits_8(e->p - after));
        after[-1] = e->p - after;
        emit_exit_jump(e, result, 1);
        return;
    }
    e->p = keep_in_line(e->p, BRANCH_SIZE);
    result->exits[1] = (struct isa_jump){e->p, emit_exit_stub(e, 1)};
    e->p = branch(e->p, shape->detail, result->exits[1].stub);
    emit_exit_jump(e, result, 0);
}

/* The part of a jump, call or return that the guest can see, and that can fault. */
static void emit_transfer(struct emitter *e, const struct isa_block *block,
                          const struct isa_instruction *instruction, struct isa_mark *mark) {
    enum isa_ending ending = instruction->traits->ending;
    bool is_indirect = isa_is_indirect(ending);
    bool saves_flags = ending >= ISA_END_INDIRECT_JUMP && !e->plan->traced;
    clean_all(e);
    if (is_indirect && saves_flags && block->final_flags && e->flags == ISA_FLAGS_REAL &&
        shape_of(instruction->traits)->first_register == X86_RAX) {
        e->p = save_flags_through(e->p, X86_R9); /* which leaves the target there */
        e->flags = ISA_FLAGS_SAVED;
    } else {
        if (saves_flags && block->final_flags)
            destroy_flags(e, true);
        if (is_indirect)
            load_target(e, instruction);
    }
    regain_registers(e);
    mark_state(e, mark);
    if (ending == ISA_END_CALL || ending == ISA_END_INDIRECT_CALL)
        push_return_address(e, instruction->address + instruction->traits->length);
    if (ending == ISA_END_RETURN) {
        e->p = pop(e->p, X86_R9);
        uint16_t arguments = immediate_of(instruction);
        if (arguments)
            e->p = lea(e->p, X86_RSP, at(X86_RSP, arguments));
    }
}

/* Emits code that takes the stale exit unless the guest's bytes are still the ones that were
 * translated. */
static void check_source(struct emitter *e, const struct isa_block *block) {
    const uint8_t *stale = isa_emit_exit(e->code, e->plan->stale_exit);
    uint8_t *p = move_constant(e->p, X86_R9, block->address);
    /* If the guest has turned alignment checks on, a wide compare could fault. The block is then
     * translated again, and compares single bytes. */
    bool must_align = isa_current_thread()->registers.flags & FLAG_ALIGNMENT;
    unsigned step = must_align ? 1 : block->size >= 8 ? 8 : block->size >= 4 ? 4 : 1;
    for (unsigned done = 0; done < block->size; done += step) {
        unsigned offset = done + step > block->size ? block->size - step : done;
        uint64_t expected;
        memcpy(&expected, block->bytes + offset, sizeof expected);
        if (step == 8)
            p = compare(move_constant(p, X86_R10, expected), QWORD, at(X86_R9, (int32_t)offset),
                        X86_R10);
        else
            p = compare_constant(p, step, at(X86_R9, (int32_t)offset), expected);
        p = branch(p, IF_NOT_ZERO, stale);
    }
    e->p = p;
}

uint8_t *add_first_increment(uint8_t *p, uint64_t amount) {
    unsigned index = increment_index(amount);
    /* The form with an 8-bit constant is too short to be a block's first instruction; see
     * emit_entry. */
    if (fits_32((int64_t)amount) && !fits_8((int64_t)amount))
        return with_constant(p, QWORD, ADD, X86_R11, (int32_t)amount);
    if (index < SHARED_INCREMENTS)
        return nearby_form(p, QWORD, 0x03, X86_R11, &routines.increments[index]);
    return register_form(move_constant(p, X86_R10, amount), QWORD, 0x03, X86_R11, X86_R10);
}

static uint8_t *bump_counter(const struct emitter *e, uint8_t *p) {
    struct address counter = in_bank(e->plan->counter);
    if (e->flags != ISA_FLAGS_REAL)
        return increment(p, QWORD, counter);
    return store(lea(load(p, X86_R10, counter), X86_R10, at(X86_R10, 1)), counter, X86_R10);
}

static uint8_t *add_unless_due(struct emitter *e, uint8_t *p) {
    p = poll_guard(add_first_increment(p, e->plan->first_increment), e->code->cold);
    e->code->cold = register_form(move_constant(e->code->cold, X86_R10, e->plan->first_increment),
                                  QWORD, 0x2b, X86_R11, X86_R10); /* sub */
    isa_emit_exit(e->code, e->plan->poll_exit);
    return p;
}

static void count_block(struct emitter *e) {
    const struct isa_block_plan *plan = e->plan;
    uint8_t *p = plan->is_in_gap ? add_unless_due(e, e->p) : e->p;
    p = plan->counter ? bump_counter(e, p) : p;
    if (plan->ran_mark)
        p = put(memory_form(p, DWORD, 0xc6, 0, in_bank(plan->ran_mark)), 1, 1);
    if (e->flags == ISA_FLAGS_REAL)
        p = lea(move_constant(p, X86_R10, plan->first_increment), X86_R11,
                at_sum(X86_R11, X86_R10));
    else if (!plan->is_in_gap)
        p = add_first_increment(p, plan->first_increment);
    if (plan->simulates && plan->plain_probes) {
        p = put(memory_form(p, QWORD, 0x81, ADD, THREAD(totals[1])), plan->second_increment, 4);
    } else if (plan->is_in_gap) {
        p = add_from(p, X86_R8, in_bank(plan->correction));
        if (plan->second_increment)
            p = with_constant(p, QWORD, ADD, X86_R8, plan->second_increment);
    } else if (plan->simulates) {
        p = load(p, X86_R10, in_bank(plan->correction));
        if (plan->second_increment)
            p = with_constant(p, QWORD, ADD, X86_R10, plan->second_increment);
        p = add_to(p, THREAD(totals[1]), X86_R10);
    } else if (plan->second_increment) {
        p = increment(p, QWORD, THREAD(totals[1]));
    }
    e->p = p;
}

/* The edge that leads here has fetched the first line. */
static void fetch_later_lines(struct emitter *e, const struct isa_block *block) {
    uint64_t line = block->address >> LINE_SHIFT;
    for (unsigned i = 0; i < block->count; i++) {
        const struct isa_instruction *instruction = &block->instructions[i];
        uint64_t last = (instruction->address + instruction->traits->length - 1) >> LINE_SHIFT;
        if (last != line)
            e->p = probe_fetch(e->p, e->code, last, e->plan->fetch_sites[i]);
        line = last;
    }
}

static enum isa_flags entry_flags(const struct isa_block *block, const struct isa_block_plan *plan,
                                  enum isa_flags incoming) {
    /* A checked block may later be replaced by one that needs the flags, so it always has them
     * saved. */
    if (plan->checked)
        return ISA_FLAGS_SAVED;
    if (!block->needs_flags)
        return ISA_FLAGS_DEAD;
    if (plan->traced)
        return ISA_FLAGS_REAL;
    /* A return saves them anyway, and counting is shorter once they are. */
    if (!plan->tree.is_copy &&
        (plan->simulates || plan->is_in_gap || plan->polls || plan->second_increment ||
         (block->ending == ISA_END_RETURN && isa_passes_flags_on(block))))
        return ISA_FLAGS_SAVED;
    return incoming == ISA_FLAGS_SAVED ? ISA_FLAGS_SAVED : ISA_FLAGS_REAL;
}

void isa_plan_entry(const struct isa_block *block, const struct isa_block_plan *plan,
                    enum isa_flags incoming, struct isa_translation *result) {
    result->entry_flags = entry_flags(block, plan, incoming);
    result->convention = plan->is_in_gap   ? X86_CYCLES_IN_R8
                         : plan->simulates ? X86_THROUGH_R8
                                           : X86_THROUGH_GS;
}

/* The first instruction is at least as long as the jump that isa_divert_entry puts there. */
static void emit_entry(struct emitter *e, const struct isa_block *block) {
    const struct isa_block_plan *plan = e->plan;
    uint8_t *start = e->p;
    if (plan->checked)
        check_source(e, block);
    if (plan->reports_heat) {
        RUNTIME_CHECK(!plan->counts);
        e->p = bump_counter(e, e->p);
    }
    if (plan->polls && !plan->is_in_gap) {
        const uint8_t *exit = isa_emit_exit(e->code, plan->poll_exit);
        e->p = poll_guard(e->p, exit);
        if (plan->reports_heat) /* test dword [counter], mask */
            e->p = branch(put(memory_form(e->p, DWORD, 0xf7, 0, in_bank(plan->counter)),
                              HEAT_PER_REPORT - 1, 4),
                          IF_ZERO, exit);
        if (plan->burns_fuel)
            e->p = branch(
                put(memory_form(e->p, QWORD, 0x83, ADD, THREAD(fuel)), (uint8_t)-block->count, 1),
                IF_SIGN, exit);
    }
    if (plan->counts && !plan->tree.is_counted_apart)
        count_block(e);
    if (plan->simulates && !plan->plain_probes)
        fetch_later_lines(e, block);
    if (e->p == start)
        e->p = nop(e->p, JUMP_SIZE);
}

static void emit_indirect_exit(struct emitter *e, const struct isa_block *block,
                               struct isa_translation *result) {
    uint8_t *stub = e->code->cold;
    if (block->flags_source)
        e->code->cold = save_flags(emit_flags_again(stub, block->flags_source));
    RUNTIME_CHECK(e->code->cold - stub <= UINT8_MAX);
    result->flags_again_size = e->code->cold - stub;
    isa_emit_exit(e->code, e->plan->exits[0]);
    emit_jump_to_stub(e, &result->exits[0], stub);
    e->flags = block->final_flags || block->flags_source ? ISA_FLAGS_SAVED : ISA_FLAGS_DEAD;
}

static void emit_ending(struct emitter *e, const struct isa_block *block,
                        struct isa_translation *result) {
    bool holds = e->plan->tree.is_member && block->ending <= ISA_END_BRANCH;
    if (!holds)
        regain_registers(e);
    if (e->plan->meter.stops && !e->plan->traced)
        e->p = probe_metered_return(e->p, e->plan);
    if (block->ending == ISA_END_BRANCH)
        emit_conditional(e, &block->instructions[block->count - 1], result);
    else if (block->ending == ISA_END_RETURN && !e->plan->traced && !e->plan->tree.returns_inline)
        e->p = emit_return(e->p, e->plan);
    else if (isa_is_indirect(block->ending) && !e->plan->traced)
        emit_indirect_exit(e, block, result);
    else
        emit_exit_jump(e, result, block->ending == ISA_END_JUMP || block->ending == ISA_END_CALL);
    result->exit_flags = e->flags;
    result->held = holds ? held_by(e) : 0;
}

void isa_emit_block(struct isa_code *code, const struct isa_block *block,
                    const struct isa_block_plan *plan, struct isa_translation *result,
                    struct isa_mark *marks) {
    struct emitter emitter = {.code = code, .plan = plan, .flags = result->entry_flags},
                   *e = &emitter;
    RUNTIME_CHECK(block->count >= 1 && block->count <= ISA_MAX_BLOCK);
    RUNTIME_CHECK(!plan->traced || !(plan->counts || plan->simulates));
    RUNTIME_CHECK(plan->simulates == (result->convention == X86_THROUGH_R8));
    const uint8_t *cold_start = code->cold;
    begin_emitting(result->convention);
    result->is_fixed =
        plan->is_hot && !plan->checked && !plan->polls && !plan->counts && !plan->simulates;
    bool has_entry = !result->is_fixed && !plan->tree.is_copy;
    result->entry = e->p = has_entry ? keep_in_line(code->hot, JUMP_SIZE) : code->hot;
    e->stores_late = result->convention != X86_THROUGH_R8 && !plan->traced && !plan->data;
    take_over(e, plan->tree.held);
    if (has_entry)
        emit_entry(e, block);
    const struct plain_probe *plain_probe = plan->simulates ? plan->plain_probes : NULL;
    for (unsigned i = 0; i < block->count; i++) {
        const struct isa_instruction *instruction = &block->instructions[i];
        enum isa_ending ending = instruction->traits->ending;
        marks[i] = (struct isa_mark){e->p - result->entry, instruction->traits->length, 0};
        if (plain_probe)
            plain_probe = emit_plain_probes(e, plain_probe, instruction, i);
        if (plan->meter.store_size && isa_is_watched(instruction, &plan->meter))
            watch_store(e, instruction, i);
        if (plan->data)
            emit_data_probes(e, instruction, i);
        if (instruction->traits->access_count || instruction->traits->prefetches ||
            ending == ISA_END_STRING)
            watch_accesses(e, instruction, i);

        if (ending == ISA_END_NEXT || ending >= ISA_END_STRING)
            emit_plain(e, instruction,
                       i + 1 < block->count ? instruction[1].live_flags : block->final_flags,
                       &marks[i]);
        else if (ending >= ISA_END_CALL && ending <= ISA_END_RETURN)
            emit_transfer(e, block, instruction, &marks[i]);
    }
    emit_ending(e, block, result);
    _Static_assert(ISA_CODE_RESERVE <= UINT16_MAX, "a mark's offset must fit");
    RUNTIME_CHECK(e->p - code->hot <= ISA_CODE_RESERVE);
    RUNTIME_CHECK(code->cold - cold_start <= ISA_CODE_RESERVE);
    code->hot = e->p;
}
