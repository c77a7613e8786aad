/* A thread's running totals, packed and wide: see reports/record/record_bank.h. */
#pragma once

#include "tools/sim/sim.h"

#define PACKED_UNIT_OF(event, word, field) \
    PACKED_WORD_##event = (word), PACKED_SHIFT_##event = (field)*FIELD_BITS,
enum { PACKED_FIELDS(PACKED_UNIT_OF) PACKED_WORD_CYCLES = 1, PACKED_SHIFT_CYCLES = FIELD_BITS };
#undef PACKED_UNIT_OF

#define PACKED(event, amount) ((uint64_t)(amount) << PACKED_SHIFT_##event)
/* For small amounts: the fields have room for 8,192 more than a block can add. */
#define TOTALS_ADD(self, event, amount) \
    ((self)->vm->cpu.totals[PACKED_WORD_##event] += PACKED(event, amount))

/* The bank's totals at this moment. The thread's own are these less self->inherited. */
void totals_now(const struct sim_thread *self, uint64_t totals[RUNNING_EVENT_COUNT]);
void totals_publish(struct sim_thread *self);
/* Also applies self->deadlines. Afterwards bank->totals are current, and may be changed. */
void totals_end_epoch(struct sim_thread *self);
/* Where the process may end without another word. */
static inline void totals_before_death(struct sim_thread *self) {
    if (sim.settings->only_totals)
        totals_end_epoch(self);
}
/* Adds amounts of any size, indexed by event. */
void totals_add_many(struct sim_thread *self, const uint64_t amounts[PROFILE_EVENT_COUNT]);
