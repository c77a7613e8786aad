/* Emits the probes of isa/meter.h, under the vm's lock. */
#include "isa/aarch64/emit/emit_meter.h"

#include "isa/aarch64/decode/watching.h"

static struct address word_of_thread(size_t offset, size_t word) {
    return in_thread(offset + word * sizeof(uint64_t));
}

static void switch_meter(cursor at, unsigned words, bool on) {
    RUNTIME_CHECK(words >= 1 && words <= ISA_METER_WORDS);
    for (unsigned word = 0; word < words; word++) {
        struct address amount = word_of_thread(offsetof(struct isa_thread, meter.amounts), word);
        if (word)
            load(at, X16, word_of_thread(offsetof(struct isa_thread, totals), word));
        load(at, X17, amount);
        operate(at, on ? OP_SUB : OP_ADD, X17, X17, word ? X16 : TOTALS);
        store(at, X17, amount);
    }
    if (on)
        move_constant(at, X17, true);
    transfer(at, STORE, BYTE, on ? X17 : ZERO, reach(at, BYTE, THREAD(meter.is_running), X16));
}

void isa_emit_meter_start(struct isa_edge *edge, unsigned words) {
    struct isa_code *code = edge->code;
    cursor at = &code->hot, cold = &code->cold;
    switch_meter(at, words, true);
    load(at, X16, in_bank(0));
    load(at, X17, THREAD(meter.floor));
    operate(at, OP_SUB, X17, X17, X16);
    branch_to_cold(code, if_negative(X17));
    begin_hook(cold);
    end_hook(cold, THREAD(meter.hooks.below_floor));
    jump(cold, *at);
}

void isa_emit_meter_stop(struct isa_edge *edge, unsigned words) {
    switch_meter(&edge->code->hot, words, false);
}

static void call_enter_hook(cursor at, uint32_t site) {
    begin_hook(at);
    move(at, X2, X1);
    move(at, X1, X0);
    move_constant(at, X3, site);
    end_hook(at, THREAD(meter.hooks.enter));
}

void isa_emit_enter_hook(struct isa_edge *edge, bool always, uint32_t site) {
    struct isa_code *code = edge->code;
    cursor at = &code->hot;
    if (always) {
        call_enter_hook(at, site);
        return;
    }
    transfer(at, LOAD, BYTE, X17, reach(at, BYTE, THREAD(meter.is_running), X17));
    branch_to_cold(code, if_zero(X17));
    call_enter_hook(&code->cold, site);
    jump(&code->cold, *at);
}

/* Leaves the arc in x16. */
void isa_emit_owners_arc(struct isa_edge *edge, uint32_t function) {
    _Static_assert(sizeof(struct isa_arc_slot) * ISA_METER_ARCS == 1 << 16, "a 16-bit offset");
    struct isa_code *code = edge->code;
    cursor at = &code->hot, cold = &code->cold;
    const uint8_t *again = *at;
    RUNTIME_CHECK(function % 8 == 0);
    load(at, X17, THREAD(meter.watch.owner));
    load_constant(code, X16, (uint64_t)(int64_t)isa_function_key(function));
    operate(at, OP_EOR, X17, X17, X16);
    operate(at, OP_ADD_EXTENDED | extended(UXTH, 0), X16, BASE, X17);
    load(at, BANK, from(X16, THREAD(meter.arcs[0].key).offset));
    transfer(at, LOAD, WORD, X16, from(X16, THREAD(meter.arcs[0].arc).offset));
    operate(at, OP_EOR, X17, X17, BANK);
    regain_bank(at);
    branch_to_cold(code, if_not_zero(X17));
    begin_hook(cold);
    move_constant(cold, X1, function);
    end_hook(cold, THREAD(meter.hooks.find_arc));
    jump(cold, again);
}

void probe_metered_return(struct emitter *e) {
    if (e->plan->meter.calls_leave) {
        begin_hook(e->at);
        end_hook(e->at, THREAD(meter.hooks.leave));
    }
    switch_meter(e->at, e->plan->simulates ? ISA_METER_WORDS : 2, false);
    forget_scratch(e);
}

static void copy_guest_register(cursor at, unsigned to, unsigned n) {
    if (is_stolen(n))
        load(at, to, home_of(n));
    else
        move(at, to, n);
}

static void call_store_hook(cursor at, const struct isa_block_plan *plan, unsigned base,
                            unsigned value) {
    copy_guest_register(at, X16, base);
    copy_guest_register(at, X17, value);
    begin_hook(at);
    move(at, X1, X16);
    move(at, X2, X17);
    move_constant(at, X3, plan->counts ? plan->first_increment : 0);
    move_constant(at, X4, plan->counts ? (uint64_t)plan->second_increment : 0);
    if (plan->counts && (plan->simulates || plan->is_in_gap)) {
        load(at, X5, reach(at, DOUBLE, in_bank(plan->correction), X5));
        operate(at, OP_ADD, X4, X4, X5);
    }
    end_hook(at, THREAD(meter.hooks.store));
}

void probe_watched_store(struct emitter *e, const struct isa_instruction *instruction,
                         unsigned index) {
    const struct shape *shape = shape_of(instruction->traits);
    cursor at = e->at;
    uint32_t word = word_of(instruction);
    unsigned base = register_in(shape, word, FIELD_N),
             value = register_in(shape, word, watched_field_of(instruction, &e->plan->meter));
    if (e->plan->traced) {
        int64_t distance = e->plan->meter.store_offset - displacement_of(instruction);
        operate(at, narrow(OP_ORR), X16, ZERO, guest_value(e, value, X16));
        move_constant(at, X17, (uint64_t)distance << 32);
        operate(at, OP_ORR, X16, X16, X17);
        store(at, X16,
              word_of_thread(offsetof(struct isa_thread, addresses),
                             (size_t)index * ISA_MAX_ACCESSES + 1));
        forget_scratch(e);
        return;
    }
    load(at, X17, THREAD(meter.watch.base));
    operate(at, OP_EOR, X17, X17, guest_value(e, base, X16));
    branch_to_cold(e->code, if_not_zero(X17));
    transfer(at, LOAD, WORD, X17, THREAD(meter.watch.low));
    operate(at, narrow(OP_SUB), X17, guest_value(e, value, X16), X17);
    transfer(at, LOAD, WORD, X16, THREAD(meter.watch.span));
    operate(at, OP_SUB, X17, X17, X16);
    branch_to_cold(e->code, opposite(if_negative(X17)));
    call_store_hook(&e->code->cold, e->plan, base, value);
    jump(&e->code->cold, *at);
    forget_scratch(e);
}
