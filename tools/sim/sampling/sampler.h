/* How far a thread has come towards each sampler's next sample. */
#pragma once

#include "tools/sim/totals.h"

#define BIT(event) (UINT64_C(1) << EVENT_##event)
#define TOTAL_EVENTS (BIT(IR) | BIT(DR) | BIT(DW) | BIT(BC) | BIT(BI))
#define DATA_EVENTS                                                                            \
    (BIT(DR) | BIT(DW) | BIT(D1MR) | BIT(D1MW) | BIT(DLMR) | BIT(DLMW) | BIT(L2_READ_MISSES) | \
     BIT(L2_WRITE_MISSES) | BIT(DTLB_READ_MISSES) | BIT(DTLB_WRITE_MISSES))

#define EACH_RUNNING(sampler, self)                                                   \
    for (struct sampler * (sampler) = (self)->sampling.samplers;                      \
         (sampler) < (self)->sampling.samplers + (self)->sampling.count; (sampler)++) \
        if ((sampler)->order.period)

/* A sample of cycles is near when it is this close. Cycles can rise by any amount between polls, so
 * a thread can overshoot, though rarely. The sample is then taken at the next poll. */
enum { NEAR_TICKS = 1024 * TICKS_PER_CYCLE };

/* The running total of one of the events in the first packed word, whose fields are in the order of
 * enum budget. */
static inline uint64_t budget_now(const struct sim_thread *self, enum budget budget) {
    static const uint8_t events[BUDGET_COUNT] = {EVENT_IR, EVENT_DR, EVENT_DW, EVENT_BC};
    const struct record_bank *bank = self->bank;
    return bank->totals[events[budget]] +
           (uint16_t)((self->vm->cpu.totals[0] - bank->epoch_start[0]) >> budget * FIELD_BITS);
}

/* What a frequency is measured against. */
static inline uint64_t clock_now(const struct sim_thread *self) {
    return simulates() ? totals_ticks(self) / TICKS_PER_CYCLE : budget_now(self, BUDGET_IR);
}

static inline uint64_t position_of(const struct sim_thread *self, const struct sampler *sampler) {
    uint64_t events = sampler->order.events, totals[RUNNING_EVENT_COUNT];
    if (sampler->kind != SAMPLER_TOTAL)
        return sampler->kind == SAMPLER_CYCLES ? totals_ticks(self) : sampler->counted;
    if (events & BIT(BI)) {
        totals_now(self, totals);
        return totals[EVENT_BI];
    }
    return (events & BIT(IR) ? budget_now(self, BUDGET_IR) : 0) +
           (events & BIT(DR) ? budget_now(self, BUDGET_DR) : 0) +
           (events & BIT(DW) ? budget_now(self, BUDGET_DW) : 0) +
           (events & BIT(BC) ? budget_now(self, BUDGET_BC) : 0);
}

static inline uint64_t span_of(const struct sampler *sampler) {
    return sampler->kind == SAMPLER_CYCLES
               ? lesser(sampler->period, INT64_MAX / TICKS_PER_CYCLE) * TICKS_PER_CYCLE
               : sampler->period;
}

static inline uint32_t random_number(struct thread_sampling *sampling) {
    sampling->random = sampling->random * UINT64_C(6364136223846793005) + 1;
    return (uint32_t)(sampling->random >> 32);
}
