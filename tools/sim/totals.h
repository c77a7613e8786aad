/* A thread's running totals. Generated code adds to packed 16-bit fields. Before those can
 * overflow, they are added to the bank's 64-bit totals and start again, which ends an epoch.
 * reports/record/record_bank.h has the format. */
#pragma once

#include "tools/sim/sim.h"
#include "vm/code/tree.h"

#define PACKED_UNIT_OF(event, word, field) \
    PACKED_WORD_##event = (word), PACKED_SHIFT_##event = (field)*FIELD_BITS,
enum { PACKED_FIELDS(PACKED_UNIT_OF) PACKED_WORD_CYCLES = 1, PACKED_SHIFT_CYCLES = FIELD_BITS };
#undef PACKED_UNIT_OF

enum {
    EPOCH_LENGTH = 1 << (FIELD_BITS - 1),
    /* The most that a total can rise between polls: VM_POLL_SPAN of the shortest instructions, and
     * the blocks or trees at both ends. */
    POLL_OVERSHOOT = VM_POLL_SPAN + 4 * TREE_MOST_INSTRUCTIONS,
};

#define PACKED(event, amount) ((uint64_t)(amount) << PACKED_SHIFT_##event)
/* Adds to a packed field. The amount must be small: a field has room for 8,192 more than a block
 * can add. */
#define TOTALS_ADD(self, event, amount) \
    ((self)->vm->cpu.totals[PACKED_WORD_##event] += PACKED(event, amount))

/* No block adds more to the first word. */
#define MOST_IN_EACH_FIELD (UINT64_C(0x0001000100010001) * ISA_MAX_BLOCK * ISA_MAX_ACCESSES)

static inline uint64_t totals_ticks(const struct sim_thread *self) {
    const struct record_bank *bank = self->bank;
    return bank->totals[EVENT_CYCLES] +
           ((self->vm->cpu.totals[PACKED_WORD_CYCLES] - bank->epoch_start[PACKED_WORD_CYCLES]) >>
            PACKED_SHIFT_CYCLES);
}

static inline uint64_t totals_conditional_branches(const struct sim_thread *self) {
    const struct record_bank *bank = self->bank;
    return bank->totals[EVENT_BC] +
           (uint16_t)((self->vm->cpu.totals[PACKED_WORD_BC] - bank->epoch_start[PACKED_WORD_BC]) >>
                      PACKED_SHIFT_BC);
}

/* The bank's totals at this moment. The thread's own are these less self->inherited. */
void totals_now(const struct sim_thread *self, uint64_t totals[RUNNING_EVENT_COUNT]);
void totals_publish(struct sim_thread *self);
/* Ends the epoch, and arranges for the next to end by self->deadlines. Afterwards bank->totals are
 * current, and may be changed. */
void totals_end_epoch(struct sim_thread *self);
/* Call this where the process may die without running our code again. If blocks keep no counters,
 * the totals are all that the collector has, so they are brought up to date. */
static inline void totals_before_death(struct sim_thread *self) {
    if (sim.settings->only_totals)
        totals_end_epoch(self);
}
/* Adds amounts of any size, indexed by event. */
void totals_add_many(struct sim_thread *self, const uint64_t amounts[RUNNING_EVENT_COUNT]);
/* Likewise, but never to the packed totals. The deadlines of the epoch stay as they are. */
void totals_add_wide(struct sim_thread *self, const uint64_t amounts[RUNNING_EVENT_COUNT]);
