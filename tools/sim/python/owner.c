/* Charges the meter to its owner, and finds the owner's arcs; see owner.h. Runs on the probe stack,
 * in the dispatcher and during translation. */
#include "tools/sim/python/owner.h"

#include "tools/sim/python/folding.h"
#include "tools/sim/python/python.h"

static const uint64_t nothing[PACKED_WORDS];

static uint32_t arc_number(uint64_t owner) {
    return (isa_owner_number(owner) - offsetof(struct record_bank, arcs)) / sizeof(struct bank_arc);
}

uint64_t owner_at(struct vm_place place) {
    return isa_owner(arcs_find(place, (struct vm_place){PYTHON_SELF, 0}).arc);
}

struct vm_place owner_place(uint64_t owner) {
    if (!owner)
        return (struct vm_place){PYTHON_SELF, 0};
    const struct record_arc *arc = &sim.record->arcs[arc_number(owner)];
    return (struct vm_place){arc->site, arc->module};
}

void owner_find_arc(struct isa_thread *cpu, uint32_t function) {
    uint64_t owner = cpu->meter.watch.owner,
             key = owner ^ (uint64_t)(int64_t)isa_function_key(function);
    const struct record_function *callee =
        &sim.record->functions[function_index(&(struct bank_frame){.function = function})];
    *isa_arc_slot(&cpu->meter, key) = (struct isa_arc_slot){
        key, arcs_find(owner_place(owner), (struct vm_place){callee->address, callee->module}).arc};
}

void owner_charge_wide(struct sim_thread *self, const uint64_t totals[PACKED_WORDS]) {
    struct isa_meter *meter = &self->vm->cpu.meter;
    uint32_t arc = arc_number(meter->watch.owner);
    uint64_t *packed = self->bank->arcs[arc].packed, amounts[PACKED_WORDS], before[PACKED_WORDS];
    for (unsigned word = 0; word < PACKED_WORDS; word++) {
        amounts[word] = meter->amounts[word] + totals[word];
        meter->amounts[word] = -totals[word];
        before[word] = packed[word];
        packed[word] = 0;
    }
    uint64_t *costs = bank_wide_costs(self->bank, arc);
    add_packed(costs, before, nothing);
    add_packed(costs, amounts, nothing);
}

void python_settle(struct sim_thread *self) {
    struct isa_thread *cpu = &self->vm->cpu;
    if (cpu->meter.watch.owner && (cpu->meter.is_running || cpu->meter.amounts[0] ||
                                   cpu->meter.amounts[1] || cpu->meter.amounts[2]))
        owner_charge_wide(self, cpu->meter.is_running ? cpu->totals : nothing);
}

void python_end_epoch(struct sim_thread *self, uint64_t start) {
    struct isa_meter *meter = &self->vm->cpu.meter;
    python_settle(self);
    meter->amounts[0] = meter->is_running ? -start : 0;
    meter->amounts[1] = meter->amounts[2] = meter->amounts[3] = 0;
}

void python_add_wide(struct sim_thread *self, const uint64_t amounts[PROFILE_EVENT_COUNT]) {
    const struct isa_meter *meter = &self->vm->cpu.meter;
    if (!meter->is_running || !meter->watch.owner)
        return;
    uint64_t *costs = bank_wide_costs(self->bank, arc_number(meter->watch.owner));
    for (unsigned event = 0; event < PROFILE_EVENT_COUNT; event++)
        costs[event] += amounts[event];
}

bool python_is_folded(struct vm_place place) {
    return folding_at(place) != FOLD_NONE;
}

struct vm_place python_call_site(const struct sim_thread *self, struct vm_place site,
                                 struct vm_place function) {
    if (!python_is_folded(site))
        return site;
    return owner_place(python_is_folded(function) ? 0 : self->vm->cpu.meter.watch.owner);
}

uint64_t python_sampled_address(const struct sim_thread *self, uint64_t address) {
    return python_is_folded((struct vm_place){address, interpreter.module})
               ? owner_place(self->vm->cpu.meter.watch.owner).address
               : address;
}
