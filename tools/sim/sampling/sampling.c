/* Decides when a thread must run traced in order to take an exact sample.
 *
 * Generated code checks its totals only at its polls. So a thread runs fast until a sample is near,
 * and traced from there on: after each traced block, plain arithmetic finds the instruction. Misses
 * and mispredicts need none of that, since their slow paths know the place.
 *
 * Runs in the dispatcher. */
#include "tools/sim/sampling/sampling.h"

#include "tools/sim/sampling/sampler.h"

/* Every indirect branch polls, or else the tree that it is in does. */
enum { INDIRECT_OVERSHOOT = 4 + 2 * TREE_MOST_INDIRECT_BRANCHES };

/* Orders */

static enum sampler_kind kind_of(const struct record_sampler *order) {
    if (order->events == BIT(CYCLES))
        return SAMPLER_CYCLES;
    if (order->events >> RUNNING_EVENT_COUNT)
        return SAMPLER_MIX;
    bool is_total = order->events & TOTAL_EVENTS;
    if (sim.model == MODEL_DETAIL && !(order->events & ~DATA_EVENTS) &&
        (is_total ? order->least_latency : order->flags & RECORD_SAMPLE_LATENCY))
        return SAMPLER_TIMED;
    return is_total ? SAMPLER_TOTAL : SAMPLER_OUTCOME;
}

/* Returns the sampler that carries out an order, going on from where an earlier one left off. */
static struct sampler follow_order(const struct sim_thread *self,
                                   const struct record_sampler *order) {
    const struct thread_sampling *sampling = &self->sampling;
    struct sampler sampler = {.kind = kind_of(order), .began = clock_now(self)};
    for (unsigned i = 0; i < sampling->count; i++)
        if (sampling->samplers[i].order.id == order->id)
            sampler = sampling->samplers[i];
    uint64_t left = sampler.deadline, position = position_of(self, &sampler);
    if (sampler.order.period)
        left = sampler.deadline > position ? sampler.deadline - position : 1;
    bool is_adapting = order->pace && sampler.period;
    sampler.order = *order;
    if (order->period && order->period != sampler.period && !is_adapting) {
        sampler.period = order->period;
        left = span_of(&sampler);
    }
    sampler.deadline = order->period ? position_of(self, &sampler) + left : left;
    return sampler;
}

static void read_orders(struct sim_thread *self) {
    const struct record_sampling *shared = &sim.record->sampling;
    struct thread_sampling *sampling = &self->sampling;
    uint32_t generation = __atomic_load_n(&shared->generation, __ATOMIC_ACQUIRE);
    if (generation == sampling->generation || generation & 1)
        return;
    struct sampler samplers[RECORD_SAMPLERS_PER_THREAD];
    unsigned count = 0;
    for (uint32_t i = 0; i < lesser(shared->sampler_count, RECORD_MAX_SAMPLERS); i++) {
        struct record_sampler order = shared->samplers[i];
        if ((!order.tid || order.tid == self->vm->tid) && count < LENGTH_OF(samplers))
            samplers[count++] = follow_order(self, &order);
    }
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    if (__atomic_load_n(&shared->generation, __ATOMIC_RELAXED) != generation)
        return; /* they changed under us, and are read again at the next chance */

    sampling->generation = generation;
    sampling->count = count;
    sampling->is_on = sampling->hears_outcomes = sampling->is_planned = false;
    for (unsigned i = 0; i < count; i++) {
        const struct sampler *sampler =
            memcpy(&sampling->samplers[i], &samplers[i], sizeof *sampler);
        sampling->is_on |= sampler->order.period != 0;
        sampling->hears_outcomes |= sampler->order.period && (sampler->kind == SAMPLER_OUTCOME ||
                                                              sampler->kind == SAMPLER_CYCLES);
    }
}

void sampling_reset(struct sim_thread *self) {
    struct thread_sampling *sampling = &self->sampling;
    sampling->generation = sampling->count = 0;
    sampling->is_on = sampling->hears_outcomes = false;
    sampling->planned_instructions = budget_now(self, BUDGET_IR);
    sampling->planned_ticks = totals_ticks(self);
}

/* Planning */

static void stop_within(struct sim_thread *self, enum budget budget, uint64_t amount) {
    uint64_t *stop_at = &self->deadlines[budget];
    *stop_at = lesser(*stop_at, budget_now(self, budget) + greater(amount, 1));
}

/* These return whether the sample is too near to run fast. */

static bool approach_total(struct sim_thread *self, uint64_t events, uint64_t left) {
    if (events & BIT(BI)) {
        stop_within(self, BUDGET_IR, left - lesser(left, INDIRECT_OVERSHOOT));
        return left <= INDIRECT_OVERSHOOT;
    }
    static const uint64_t budgets[BUDGET_COUNT] = {BIT(IR), BIT(DR), BIT(DW), BIT(BC)};
    uint64_t share = events & (events - 1) ? left / 2 : left;
    for (unsigned budget = 0; budget < BUDGET_COUNT; budget++)
        if (events & budgets[budget])
            stop_within(self, budget, share - lesser(share, POLL_OVERSHOOT));
    return share <= POLL_OVERSHOOT;
}

/* Only instructions can have a deadline, so this stops after those that should take half of the
 * ticks that are left. It assumes the speed of the last stretch, but no more than two instructions
 * a cycle. */
static bool approach_cycles(struct sim_thread *self, uint64_t left) {
    const struct thread_sampling *sampling = &self->sampling;
    uint64_t instructions = budget_now(self, BUDGET_IR) - sampling->planned_instructions;
    uint64_t ticks_each = (totals_ticks(self) - sampling->planned_ticks) / greater(instructions, 1);
    stop_within(self, BUDGET_IR, left / 2 / greater(ticks_each, TICKS_PER_CYCLE / 2));
    return left <= NEAR_TICKS;
}

static bool has_reached_stop(const struct sim_thread *self) {
    bool reached = false;
    for (unsigned budget = 0; budget < BUDGET_COUNT; budget++)
        reached |= budget_now(self, budget) >= self->deadlines[budget];
    return reached;
}

bool sampling_plan(struct sim_thread *self) {
    struct thread_sampling *sampling = &self->sampling;
    read_orders(self);
    if (sampling->is_planned && (sampling->is_near || !has_reached_stop(self)))
        return sampling->is_near;
    sampling->is_planned = true;
    sampling->is_near = false;
    memset(self->deadlines, 0xff, sizeof self->deadlines);
    EACH_RUNNING (sampler, self) {
        uint64_t left = sampler->deadline - lesser(position_of(self, sampler), sampler->deadline);
        if (sampler->kind == SAMPLER_TOTAL)
            sampling->is_near |= approach_total(self, sampler->order.events, left);
        else if (sampler->kind == SAMPLER_CYCLES)
            sampling->is_near |= approach_cycles(self, left) || sampler->owed;
        else
            sampling->is_near |= sampler->kind != SAMPLER_OUTCOME;
    }
    sampling->planned_instructions = budget_now(self, BUDGET_IR);
    sampling->planned_ticks = totals_ticks(self);
    if (!sampling->is_near)
        totals_end_epoch(self);
    return sampling->is_near;
}
