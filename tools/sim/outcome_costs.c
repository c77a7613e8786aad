/* Estimates what each kind of miss, and a mispredict, costs in the running program.
 *
 * A miss may cost its whole latency, or overlap with many others and cost little. That decides much
 * of a short run, in which most blocks are never timed. So each kind of outcome has a cost t, which
 * starts as a guess from the CPU file and is fitted in the timing windows. When a timed block took
 * T, and would have been charged C (its standing cost plus the t of each of its k outcomes), each
 * of those outcomes takes a step
 *
 *     t += (T - C) * (t + 1 cycle) / (C + 1 cycle) / (w + k)
 *
 * That shares the error among the parts of C in proportion to their size. The weight w counts the
 * outcomes of that kind so far, up to a cap, so t is a running mean that turns into an exponential
 * moving average. The extra cycle lets a cost of zero grow again.
 *
 * Runs in the dispatcher. */
#include "tools/sim/sim.h"

enum { GUESS_WEIGHT = 16, MAX_WEIGHT = 128 };
enum { MISPREDICT = MISS_COST_COUNT, WALK = SOURCE_L1 };

/* The outcomes of one execution of a block, as indices into the costs. A long string instruction
 * may have more, and the rest are left out. */
struct outcome_list {
    unsigned count;
    uint8_t indices[64];
};
_Static_assert(MISPREDICT <= UINT8_MAX, "an index must fit in a byte");

static unsigned cost_index(enum access_kind kind, unsigned level, unsigned flags) {
    return (kind * SOURCE_COUNT + level) * 2 + (flags & OUTCOME_PREFETCHED);
}

static void list_miss(struct outcome_list *list, enum access_kind kind, struct outcome miss) {
    if (!miss.source || list->count + 2 > LENGTH_OF(list->indices))
        return;
    list->indices[list->count++] = cost_index(kind, outcome_level(miss), miss.flags);
    if (miss.flags & OUTCOME_PAGE_WALK)
        list->indices[list->count++] = cost_index(kind, WALK, miss.flags);
}

void outcome_costs_start(struct sim_thread *self) {
    struct outcome_cost *costs = self->windows.costs.of;
    for (unsigned kind = 0; kind < ACCESS_KINDS; kind++) {
        for (unsigned flags = 0; flags <= OUTCOME_PREFETCHED; flags++) {
            const struct outcome *from_l2 = self->machine.misses[kind][SOURCE_L2];
            costs[cost_index(kind, WALK, flags)].ticks =
                from_l2[flags | OUTCOME_PAGE_WALK].ticks - from_l2[flags].ticks;
            for (unsigned source = SOURCE_L2; source < SOURCE_COUNT; source++)
                costs[cost_index(kind, source, flags)].ticks =
                    self->machine.misses[kind][source][flags].ticks;
        }
    }
    costs[MISPREDICT].ticks = self->machine.mispredict_ticks;
    for (struct outcome_cost *cost = costs; cost <= &costs[MISPREDICT]; cost++)
        *cost = (struct outcome_cost){cost->ticks * CPU_TICK, cost->ticks, GUESS_WEIGHT};
    outcome_costs_apply(self, 0);
}

static void add_to_tally(struct outcome_tally *tally, const struct outcome_cost *costs,
                         const struct outcome_list *list, int64_t time) {
    for (unsigned i = 0; !tally->costliest_count && i < list->count; i++)
        if (!i || costs[list->indices[i]].time > costs[tally->costliest].time)
            tally->costliest = list->indices[i];
    tally->others += time;
    for (unsigned i = 0; i < list->count; i++) {
        if (list->indices[i] == tally->costliest) {
            tally->costliest_count++;
            tally->others -= costs[tally->costliest].time;
        }
    }
}

void outcome_costs_learn(struct sim_thread *self, int64_t ticks, int64_t outcome_ticks,
                         int64_t standing, struct outcome_tally *tally) {
    struct outcome_cost *costs = self->windows.costs.of;
    struct outcome_list list = {.count = self->core.was_mispredicted, .indices = {MISPREDICT}};
    for (unsigned i = 0; i < self->fetch_miss_count; i++)
        list_miss(&list, ACCESS_FETCH, self->fetch_misses[i]);
    for (unsigned i = 0; i < self->access_count; i++)
        list_miss(&list, self->accesses[i].is_write ? ACCESS_WRITE : ACCESS_READ,
                  self->accesses[i].outcome);

    int64_t outcomes = outcome_ticks * CPU_TICK;
    for (unsigned i = 0; i < list.count; i++)
        outcomes += (int64_t)costs[list.indices[i]].time - costs[list.indices[i]].ticks * CPU_TICK;
    add_to_tally(tally, costs, &list, outcomes);
    int64_t charged = outcomes + standing * CPU_TICK, error = ticks * CPU_TICK - charged;
    for (unsigned i = 0; i < list.count; i++) {
        struct outcome_cost *cost = &costs[list.indices[i]];
        cost->weight += cost->weight < MAX_WEIGHT;
        /* Steps are smaller in a block with many outcomes, or together they would overshoot. */
        int64_t time = cost->time + error * (cost->time + CPU_CYCLE) /
                                        ((charged + CPU_CYCLE) * (cost->weight + list.count));
        cost->time = time < 0 ? 0 : (uint32_t)lesser(time, UINT16_MAX * CPU_TICK);
    }
}

void outcome_costs_apply(struct sim_thread *self, int64_t correction) {
    RUNTIME_CHECK(correction > -SCALE_ONE && correction < SCALE_ONE);
    struct outcome_cost *costs = self->windows.costs.of;
    /* Every outcome costs at least one tick. windows_learn skips a block whose outcomes cost
     * nothing, so a cost of zero could never recover. */
    for (struct outcome_cost *cost = costs; cost <= &costs[MISPREDICT]; cost++) {
        uint64_t ticks = cost->time * (SCALE_ONE + correction) / (SCALE_ONE * CPU_TICK);
        cost->ticks = (uint16_t)greater(lesser(ticks, UINT16_MAX), 1);
    }
    self->machine.mispredict_ticks = costs[MISPREDICT].ticks;
    for (unsigned kind = 0; kind < ACCESS_KINDS; kind++) {
        for (unsigned source = SOURCE_L2; source < SOURCE_COUNT; source++) {
            for (unsigned flags = 0; flags < OUTCOME_FLAG_COMBINATIONS; flags++) {
                struct outcome *miss = &self->machine.misses[kind][source][flags];
                uint32_t ticks = costs[cost_index(kind, outcome_level(*miss), flags)].ticks;
                ticks += flags & OUTCOME_PAGE_WALK ? costs[cost_index(kind, WALK, flags)].ticks : 0;
                miss->ticks = (uint16_t)lesser(ticks, UINT16_MAX);
            }
        }
    }
}
