/* Moves a thread between the variants that count and those that do not.
 *
 * Runs in the dispatcher, except for switches_plan_block, which runs during translation. */
#include "tools/sim/blocks.h"
#include "tools/sim/bursts/bursts.h"
#include "tools/sim/calls/call_stack.h"
#include "tools/sim/kernel/faults.h"
#include "tools/sim/python/python.h"
#include "tools/sim/regions/regions.h"
#include "tools/sim/simulate.h"
#include "tools/sim/valgrind/engine.h"

void switches_thread_created(struct sim_thread *self) {
    struct thread_regions *regions = &self->regions;
    regions->is_paused = sim.settings->regions.starts_paused;
    regions->needs_care = regions->is_paused || regions->variant;
    regions->trigger_count = regions->region_count = 0;
}

static unsigned wanted_variant(const struct sim_thread *self) {
    if (!__atomic_load_n(&sim.record->header.is_stopped, __ATOMIC_SEQ_CST))
        return self->regions.is_paused ? VARIANT_UNCOUNTED : 0;
    return VARIANT_OFF;
}

static void change_variant(struct sim_thread *self, unsigned wanted) {
    if (wanted == VARIANT_OFF || self->regions.variant == VARIANT_OFF) {
        python_start_again(self);
        call_stack_close_all(self);
        self->binding.is_pending = false;
    }
    if (is_in_gap(self)) /* its calls have saved too little for any other code */
        call_stack_age(self);
    self->regions.variant = wanted;
    self->is_timed = false;
    faults_note_pause(self);
    sim.record->header.was_switched = true;
    /* Reset the landings, or returns would go back into the old variant. */
    tool_forget_code(self->vm);
}

unsigned switches_apply(struct sim_thread *self) {
    struct thread_regions *regions = &self->regions;
    struct record_bank *bank = self->bank;
    if (regions->trigger_count)
        triggers_fire_due(self);
    bank->floor = (uintptr_t)(bank->base - RECORD_MAX_FRAMES);
    unsigned wanted = wanted_variant(self);
    if (wanted != regions->variant)
        change_variant(self, wanted);
    if ((uintptr_t)bank->top < bank->floor)
        call_stack_age(self);
    regions->needs_care = wanted || regions->trigger_count;
    bool is_reference = sim.has_valgrind_models && sim.settings->reference_engine;
    return wanted == VARIANT_UNCOUNTED && is_reference ? VARIANT_TRACED : wanted;
}

void switches_toggle(struct sim_thread *self) {
    self->regions.is_paused = !self->regions.is_paused;
    self->regions.needs_care = true;
}

void switches_instrument(struct sim_thread *self, bool on) {
    if (__atomic_exchange_n(&sim.record->header.is_stopped, !on, __ATOMIC_SEQ_CST) == !on)
        return;
    if (on && sim.has_valgrind_models)
        valgrind_empty_caches();
    self->regions.needs_care = true;
    for (struct vm_thread *other = vm_threads; other; other = other->next) {
        struct record_bank *bank = sim_thread(other)->bank;
        if (bank)
            __atomic_store_n(&bank->guard, UINT64_MAX, __ATOMIC_SEQ_CST);
    }
}

void switches_plan_block(const struct vm_block *block, struct isa_block_plan *plan) {
    unsigned variant = variant_of(block);
    plan->counts = false;
    plan->burns_fuel = sim.takes_turns;
    plan->reports_heat = !plan->traced && !block->layout;
    plan->counter =
        offsetof(struct record_bank, heat) + block->id % HEAT_COUNTERS * sizeof(uint64_t);
    plan->ran_mark = 0;
    plan->simulates &= has_probes(variant);
    plan->first_increment = plan->second_increment = 0;
    plan->correction = offsetof(struct record_bank, counters[1]); /* block 0's, which stays zero */
}

static void warm_with_string(struct sim_thread *self, const struct vm_block *block) {
    struct isa_run_of_accesses runs[ISA_MAX_ACCESSES];
    unsigned count = isa_string_accesses(&self->vm->cpu, block->last, runs);
    for (const struct isa_run_of_accesses *run = runs; run < runs + count; run++) {
        uint64_t end = run->address + run->count * run->element.size;
        for (uint64_t line = run->address >> LINE_SHIFT; line << LINE_SHIFT < end; line++)
            machine_access(&self->machine, line, line, run->element.writes, 0);
    }
}

bool switches_leave_block(struct sim_thread *self, const struct vm_block *block,
                          const struct vm_transfer *transfer) {
    if (!has_probes(self->regions.variant))
        return false;
    if (block->ending == ISA_END_STRING)
        warm_with_string(self, block);
    return simulate_branch(self, transfer).is_out_of_date;
}
