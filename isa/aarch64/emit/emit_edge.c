/* Emits the code between blocks: target checks, predictors, polls and fetches. Runs under the vm's
 * lock. */
#include "isa/aarch64/emit/emit_plain_models.h"
#include "isa/aarch64/emit/patch.h"

/* No probe changes the condition flags, so these three have nothing to do about them. */

struct isa_edge isa_begin_edge(struct isa_code *code, enum isa_flags flags,
                               const struct isa_translation *to) {
    return (struct isa_edge){code, flags, to->entry_flags};
}

void isa_emit_arrival(struct isa_edge *edge) {
    (void)edge;
}

void isa_emit_flags_again(struct isa_edge *edge, const struct isa_translation *from) {
    (void)edge, (void)from;
}

const uint8_t *isa_emit_exit(struct isa_code *code, uint32_t exit) {
    const uint8_t *stub = code->cold;
    move_constant(&code->cold, X17, exit);
    jump(&code->cold, routines.exit);
    return stub;
}

void isa_emit_jump(struct isa_code *code, const uint8_t *to) {
    jump(&code->hot, to);
}

uint8_t *isa_emit_target_check(struct isa_edge *edge, uint64_t target, const uint8_t *otherwise) {
    struct isa_code *code = edge->code;
    load_constant(code, X17, target);
    operate(&code->hot, OP_EOR, X17, X17, X16);
    return site_of_veneer(branch_far(code, if_not_zero(X17), otherwise));
}

enum { TARGET_SHIFT = 10 };

uint32_t isa_target_hash(uint64_t target) {
    return (uint32_t)target * GOLDEN_RATIO_32 >> TARGET_SHIFT;
}

/* The mask is acquired before the entries are read, so it is never too large for them. An entry's
 * two words need no order: until its code is set, that is the way to the dispatcher. */
void isa_emit_target_search(struct isa_code *code, const struct isa_targets *targets,
                            const uint8_t *otherwise) {
    _Static_assert(offsetof(struct isa_targets, mask) == 0, "it is loaded without an offset");
    struct address entries = from(X17, offsetof(struct isa_targets, entries));
    cursor at = &code->hot, cold = &code->cold;
    load_constant(code, X17, (uintptr_t)targets);
    load_acquire(at, BANK, X17);
    load(at, X17, entries);
    operate(at, OP_AND, BANK, BANK, X16);
    operate(at, OP_ADD, X17, X17, BANK);
    load_pair(at, BANK, X17, from(X17, 0));
    operate(at, OP_EOR, BANK, BANK, X16);
    branch_to_cold(code, if_not_zero(BANK));
    const uint8_t *found = *at;
    regain_bank(at);
    jump_to_register(at, X17);

    store(cold, LINK, THREAD(registers.workspace.link));
    move_constant(cold, LINK, GOLDEN_RATIO_32);
    operate(cold, narrow(OP_MUL), LINK, LINK, X16);
    move_constant(cold, X17, (uintptr_t)targets);
    load_acquire(cold, BANK, X17);
    load(cold, X17, entries);
    operate(cold, OP_AND | shifted_right(TARGET_SHIFT), BANK, BANK, LINK);
    operate(cold, OP_ADD, LINK, X17, BANK);
    const uint8_t *again = *cold;
    transfer_pair(cold, LOAD, MOVES_AFTER, BANK, X17, from(LINK, sizeof(struct isa_target)));
    uint8_t *absent = branch_ahead(cold, if_zero(BANK));
    operate(cold, OP_EOR, BANK, BANK, X16);
    branch(cold, if_not_zero(BANK), again);
    load(cold, LINK, THREAD(registers.workspace.link));
    jump(cold, found);
    land(cold, absent);
    load(cold, LINK, THREAD(registers.workspace.link));
    jump(cold, otherwise);
}

void isa_emit_count(struct isa_edge *edge, uint32_t counter) {
    add_to_memory(&edge->code->hot, in_bank(counter), 1);
}

void poll_guard(struct isa_code *code, const uint8_t *stub) {
    load(&code->hot, X17, in_bank(ISA_GUARD_OFFSET));
    operate(&code->hot, OP_AND, X17, X17, TOTALS);
    branch_far(code, if_not_zero(X17), stub);
}

void isa_emit_poll(struct isa_edge *edge, uint32_t exit) {
    poll_guard(edge->code, isa_emit_exit(edge->code, exit));
}

/* Goes to the next cold code unless the filter has the verdict. The history is in x16. */
static void probe_filter(struct isa_code *code, size_t filter, enum width width, unsigned bits,
                         uint64_t branch_address, unsigned verdict) {
    cursor at = &code->hot;
    load_constant(code, X17, filter_multiplier(branch_address));
    operate(at, narrow(OP_MUL), X17, X17, X16);
    if (width == BYTE) {
        operate(at, OP_ADD | shifted_right(32 - bits), X17, BASE, X17);
    } else {
        shift_right(at, X17, X17, 32 - bits);
        operate(at, OP_ADD | shifted_left(width), X17, BASE, X17);
    }
    transfer(at, LOAD, width, X17, reach(at, width, from(X17, in_thread(filter).offset), X17));
    add_constant(at, X17, X17, -(int64_t)verdict);
    branch_to_cold(code, if_not_zero(X17));
}

static void probe_prediction(struct isa_code *code, enum isa_prediction prediction,
                             uint64_t branch_address, uint64_t target, bool taken, uint32_t site) {
    cursor cold = &code->cold;
    if (prediction == ISA_PREDICT_TARGET) {
        probe_filter(code, offsetof(struct isa_thread, filters.targets), HALF, TARGET_FILTER_BITS,
                     branch_address, target_verdict(target));
        move_constant(cold, X16, branch_address);
        move_constant(cold, X17, target);
        call_hook(cold, THREAD(hooks.indirect), site);
        load(cold, X16, THREAD(filters.history));
        jump(cold, code->hot);
        return;
    }
    uint8_t verdict = branch_verdict(branch_address, taken);
    probe_filter(code, offsetof(struct isa_thread, filters.branches), BYTE, BRANCH_FILTER_BITS,
                 branch_address, verdict);
    uint8_t *key = load_ahead(cold, X16);
    call_slow_path(cold, routines.conditional,
                   (uint64_t)(filter_multiplier(branch_address) | verdict) << SITE_BITS | site,
                   code->hot);
    put_literal(cold, key, branch_key(branch_address));
}

void isa_emit_branch(struct isa_edge *edge, enum isa_prediction prediction, uint64_t branch_address,
                     uint64_t target, bool taken, uint32_t site) {
    struct isa_code *code = edge->code;
    cursor at = &code->hot;
    if (prediction == ISA_PREDICT_PLAIN_TARGET) {
        probe_plain_target(code, branch_address, target, site);
    } else if (prediction == ISA_PREDICT_PLAIN_DIRECTION) {
        probe_plain_direction(code, branch_address, taken, site);
    } else if (prediction != ISA_PREDICT_NOTHING || taken) {
        load(at, X16, THREAD(filters.history));
        if (prediction != ISA_PREDICT_NOTHING)
            probe_prediction(code, prediction, branch_address, target, taken, site);
        if (taken) {
            shift_left(at, X16, X16, 2);
            add_constant(at, X16, X16, history_step(branch_address, target));
            store(at, X16, THREAD(filters.history));
        }
    }
}

void probe_fetch(struct isa_code *code, uint64_t line, uint32_t site) {
    cursor at = &code->hot;
    struct address state =
        reach(at, BYTE,
              in_thread(offsetof(struct isa_thread, filters.code.states) + code_place(line)), X16);
    transfer(at, LOAD, BYTE, X17, state);
    set_bit(at, X17, X17, __builtin_ctz(LINE_USED));
    transfer(at, STORE, BYTE, X17, state);
    branch_to_cold(code, if_clear(X17, __builtin_ctz(LINE_PRESENT)));
    move_constant(&code->cold, X16, line);
    call_slow_path(&code->cold, routines.fetch, site, *at);
}

void isa_emit_fetch(struct isa_edge *edge, uint64_t line, uint32_t site) {
    probe_fetch(edge->code, line, site);
}

void isa_emit_plain_fetch(struct isa_edge *edge, const struct plain_models *shapes,
                          uint64_t address, unsigned size, uint32_t site) {
    probe_plain_fetch(edge->code, &shapes->code, address, size, site);
}
