/* The owner of folded code. The interpreter's own code is folded: it is not shown as functions, and
 * its cost goes to its owner, which is a Python line or else the native instruction that called it.
 * An owner's number is the bank offset of its arc to PYTHON_SELF. All of these may run on the probe
 * stack. */
#pragma once

#include "tools/sim/calls/arcs.h"

uint64_t owner_at(struct vm_place place);
struct vm_place owner_place(uint64_t owner);
/* Enters the present owner's arc to a function, by its offset, in the meter's table. */
void owner_find_arc(struct isa_thread *cpu, uint32_t function);
/* The slow way to empty the meter. `totals` are the running ones, or zeros if it is stopped. */
void owner_charge_wide(struct sim_thread *self, const uint64_t totals[PACKED_WORDS]);

/* Empties the running meter into its owner's packed costs. `first` and `second` are what the
 * present block has added to the first two words, and stay in the meter. Returns false if a field
 * might overflow. Only the first word is checked, as its fields bound all the others. */
static inline __attribute__((always_inline)) bool
owner_try_charge(struct isa_thread *cpu, unsigned words, uint64_t first, uint64_t second) {
    struct isa_meter *meter = &cpu->meter;
    struct bank_arc *arc =
        (struct bank_arc *)((char *)cpu + ISA_BANK_OFFSET + isa_owner_number(meter->watch.owner));
    uint64_t restart = first - cpu->totals[0], amount = meter->amounts[0] - restart;
    uint64_t sum = arc->packed[0] + amount;
    if (__builtin_expect((sum | amount) & ISA_FIELD_GUARDS, 0))
        return false;
    arc->packed[0] = sum;
    meter->amounts[0] = restart;
#pragma GCC unroll 4
    for (unsigned word = 1; word < words; word++) {
        restart = (word == 1 ? second : 0) - cpu->totals[word];
        arc->packed[word] += meter->amounts[word] - restart;
        meter->amounts[word] = restart;
    }
    return true;
}

static inline __attribute__((always_inline)) void owner_charge(struct isa_thread *cpu) {
    if (!owner_try_charge(cpu, PACKED_WORDS, 0, 0))
        owner_charge_wide(sim_thread(cpu), cpu->totals);
}

static inline uint32_t owner_arc_to(struct isa_thread *cpu, uint32_t function) {
    uint64_t key = cpu->meter.watch.owner ^ (uint64_t)(int64_t)isa_function_key(function);
    const struct isa_arc_slot *slot = isa_arc_slot(&cpu->meter, key);
    if (slot->key != key)
        owner_find_arc(cpu, function);
    return slot->arc;
}
