/* Places the timing windows, and turns what they measure into the costs of blocks.
 *
 * The core model is too slow to run all the time, so it runs in short windows. Outside them, an
 * execution of a block is charged the block's standing cost c, plus a typical cost for each of its
 * misses and mispredicts (its outcomes), which outcome_costs.c estimates.
 *
 * Estimating a cost. Say that a window timed n executions of a block, which took T ticks in all,
 * and whose outcomes are priced at P. Then c becomes the weighted mean
 *
 *     c = (w * c + (1 + u) * T - P) / (w + n)
 *
 * where the weight w is the number of executions that the old c rests on. It is capped, which makes
 * this an exponential moving average that follows a program through its phases.
 *
 * Correcting the total. Blocks that no window has seen keep a guessed cost, so the thread's total
 * drifts from what the core model would have said. Each window measures that, because it tests the
 * costs that were in force before it. With R its residual (the ticks that it measured, less those
 * that would have been charged), S the ticks that it measured, and m the instructions that it
 * measured,
 *
 *     drift += R * (instructions that ran untimed since the last window) / m
 *     period = S * (all instructions since the last window) / m
 *     u = drift / (HORIZON_WINDOWS * period), limited to +-1/4
 *
 * The correction u scales new standing costs, as above, and the costs of outcomes. This is an
 * integral controller: the drift sums the error, and overcharging by u works it off in about
 * HORIZON_WINDOWS periods. It shrinks because later windows find residuals of the opposite sign.
 *
 * Runs in the dispatcher. Windows depend on no clock, so equal runs get equal cycles. */
#include "tools/model/random.h"
#include "tools/sim/blocks.h"
#include "tools/sim/bursts/bursts.h"
#include "tools/sim/totals.h"

/* The two parts of a window, in instructions. The core's queues fill during the first, so only the
 * second is measured. */
enum { WARM_UP = 256, MEASURED = 768 };

/* The gap between windows, in instructions, grows with the thread's age. It is 1/YOUNG_GAP_SHARE of
 * the age until that reaches USUAL_GAP, and later 1/OLD_GAP_SHARE of it. */
enum { SHORTEST_GAP = 4 << 10, USUAL_GAP = 256 << 10, LONGEST_GAP = 2048 << 10 };
/* The errors of many small processes cancel, and dense windows are a quarter of their cost. So
 * the shortest gap grows with the number of records that the run has made, up to this many times.
 */
enum { RECORDS_PER_STEP = 2, MOST_STEPS = 8 };
enum { WINDOWS_PER_BURST = 8 }; /* under --model=fast, which has no windows between bursts */
/* In code that is slower than this, windows are spaced by cycles instead, so that they are where
 * the time goes. */
enum { SLOW_CYCLES_PER_INSTRUCTION = 2 };
enum { YOUNG_GAP_SHARE = 64, OLD_GAP_SHARE = 256 };

enum {
    LONGEST_WAIT = 8 << 10,
    PREFETCH_WARM_UP = 3 << 10,
    /* The weight of a block's guessed cost, so that one odd execution does not set it. A long
     * block's guess weighs no more than GUESS_INSTRUCTIONS instructions. */
    GUESS_WEIGHT = 4,
    GUESS_INSTRUCTIONS = 48,
    MAX_WEIGHT = 48, /* so that costs follow a program through its phases */
    /* A block that runs many times in one window would lose its past at once. So at full weight,
     * the old cost counts for at least this many times the window's executions. */
    MAX_OLD_WEIGHT_RATIO = 4,
    HORIZON_WINDOWS = 12,
    MAX_CORRECTION = SCALE_ONE / 4,
};

static int64_t clamp(int64_t value, int64_t least, int64_t most) {
    return value < least ? least : value > most ? most : value;
}

static void update_block_cost(struct sim_thread *self, struct block_sample *sample,
                              int64_t correction) {
    struct windows *windows = &self->windows;
    uint32_t old_weight = windows->weights[sample->block];
    /* The cost is still a guess. The longer a block is, the more one execution says about it, and
     * so the less the guess weighs. */
    if (!old_weight)
        old_weight = lesser(GUESS_WEIGHT,
                            GUESS_INSTRUCTIONS /
                                greater(sim.record->blocks[sample->block].instruction_count, 1));
    if (old_weight == MAX_WEIGHT && sample->count * MAX_OLD_WEIGHT_RATIO > old_weight)
        old_weight = sample->count * MAX_OLD_WEIGHT_RATIO;
    uint32_t count = old_weight + sample->count;
    int64_t sum = block_ticks(self, sample->block) * old_weight + sample->ticks +
                  sample->ticks * correction / SCALE_ONE -
                  outcome_costs_ticks(&windows->costs, sample->outcomes);
    /* Rounding at random keeps the mean right for a loop that takes only a few ticks. */
    set_block_ticks(self, sample->block, (sum + random_below(&windows->random, count)) / count);
    windows->weights[sample->block] = (uint8_t)lesser(count, MAX_WEIGHT);
    *sample = (struct block_sample){0};
}

/* Ticks that are charged to a block as a whole are shared evenly among its instructions in the
 * profile. This moves some of them to the instructions that the core model blames: as many
 * executions' worth as this timed execution stands for. */
static void place_ticks(struct sim_thread *self, uint32_t block, int64_t ticks,
                        uint32_t outcome_ticks) {
    const struct record_block *entry = &sim.record->blocks[block];
    uint64_t *whole = &self->bank->cells[entry->first_cell], *row = whole + 1;
    int64_t unplaced = unplaced_ticks(self, block);
    if (unplaced < ticks || !ticks)
        return;
    uint64_t times = (uint64_t)self->windows.stands_for * self->windows.length / MEASURED;
    times = unplaced < ticks * (int64_t)times ? (uint64_t)(unplaced / ticks) : times;
    /* Misses and mispredicts are already charged to their own instructions, so their ticks are left
     * out here. They most likely belong to the costliest instruction. */
    uint32_t costliest = 0;
    for (unsigned i = 0; i < entry->instruction_count; i++)
        costliest = self->ticks[i] > self->ticks[costliest] ? i : costliest;
    for (unsigned i = 0; i < entry->instruction_count; i++) {
        uint64_t own =
            self->ticks[i] - (i == costliest ? lesser(outcome_ticks, self->ticks[i]) : 0);
        *whole -= own * times;
        *row += own * times;
        row += cell_row(MODEL_SIM, sim.record->instructions[entry->first_instruction + i]).size;
    }
}

void windows_learn(struct sim_thread *self, uint32_t block, unsigned instruction_count,
                   uint64_t ticks) {
    struct windows *windows = &self->windows;
    int64_t outcome_ticks = (int64_t)windows->outcome_ticks;
    int64_t standing = block_ticks(self, block);
    bool is_warm = windows->left <= MEASURED;
    bool has_own_prices = self->bursts.timed_miss_count;
    if (has_own_prices)
        bursts_learn_far_misses(self, block, ticks, is_warm);
    windows->outcome_ticks = 0;
    windows->left -= (int32_t)instruction_count;
    if (!is_warm)
        return;
    windows->ticks += (int64_t)ticks;
    if (has_own_prices || self->bursts.phase == PHASE_GLIMPSE)
        return;
    place_ticks(self, block, (int64_t)ticks, (uint32_t)outcome_ticks);
    windows->residual += (int64_t)ticks - outcome_ticks - standing;

    struct block_sample *sample = &windows->samples[block % LENGTH_OF(windows->samples)];
    if (sample->count && sample->block != block)
        update_block_cost(self, sample, 0);
    sample->block = block;
    sample->count++;
    sample->ticks += (int64_t)ticks;
    if (outcome_ticks)
        outcome_costs_learn(self, (int64_t)ticks, outcome_ticks, standing, &sample->outcomes);
}

/* The instructions that these stand for, with their share of those that no burst measures. */
static uint64_t with_skipped(const struct windows *windows, uint64_t instructions) {
    return instructions + instructions * windows->skipped_share / SCALE_ONE;
}

static void open_window(struct sim_thread *self) {
    struct windows *windows = &self->windows;
    uint64_t gap = self->bank->totals[EVENT_IR] - windows->closed_at;
    /* Generated code polls only at a loop's head or a call, so windows would always open at the
     * same places. The warm-up is lengthened by however far the thread ran past the planned
     * opening, which gives every part of a long loop its turn. */
    uint64_t overshoot = gap - lesser(gap, windows->opens_at - windows->closed_at);
    windows->opens_at = windows->opens_by_ticks = UINT64_MAX;
    windows->left = WARM_UP + MEASURED + (int32_t)lesser(overshoot, LONGEST_WAIT);
    /* A prefetch instruction runs long before the load that it serves. The warm-up is lengthened so
     * that the core model sees the prefetch of each load that is measured. */
    windows->left += self->core.saw_prefetch ? PREFETCH_WARM_UP : 0;
    windows->stands_for =
        1 + (uint32_t)lesser(with_skipped(windows, gap) / (uint32_t)windows->left, UINT16_MAX);
    windows->length = windows->left;
    windows->ticks = windows->residual = 0;
    core_resume(&self->core);
}

static int64_t shortest_gap(void) {
    return SHORTEST_GAP * clamp(sim.record->header.id / RECORDS_PER_STEP, 1, MOST_STEPS);
}

static void close_window(struct sim_thread *self) {
    struct windows *windows = &self->windows;
    totals_end_epoch(self);
    uint64_t now = self->bank->totals[EVENT_IR];
    int64_t measured = MEASURED - windows->left,
            passed = (int64_t)with_skipped(windows, now - windows->closed_at);
    windows->drift += windows->residual * (passed - windows->length + windows->left) / measured;
    int64_t horizon = HORIZON_WINDOWS * (windows->ticks * passed / measured);
    int64_t correction =
        clamp(windows->drift / (horizon / SCALE_ONE + 1), -MAX_CORRECTION, MAX_CORRECTION);
    for (unsigned i = 0; i < LENGTH_OF(windows->samples); i++)
        if (windows->samples[i].count)
            update_block_cost(self, &windows->samples[i], correction);
    outcome_costs_apply(self, correction);

    /* The gap is randomised, as a fixed one could keep step with a loop and always sample the same
     * part of it. */
    int64_t life = (int64_t)(now - windows->started_at);
    int64_t gap = clamp(life / YOUNG_GAP_SHARE, shortest_gap(),
                        clamp(life / OLD_GAP_SHARE, USUAL_GAP, LONGEST_GAP));
    gap = windows->skipped_share ? windows->gap_in_bursts : gap;
    gap *= self->core.saw_prefetch ? 2 : 1;
    windows->closed_at = now;
    gap = gap / 2 + random_below(&windows->random, gap);
    windows->opens_at = now + gap;
    windows->opens_by_ticks =
        self->bank->totals[EVENT_CYCLES] + gap * SLOW_CYCLES_PER_INSTRUCTION * TICKS_PER_CYCLE;
    windows->stands_for = 0;
    totals_end_epoch(self);
}

void windows_start(struct sim_thread *self) {
    struct windows *windows = &self->windows;
    bool wanted = has_windows() && !sim.settings->no_windows;
    windows->started_at = windows->closed_at = self->bank->totals[EVENT_IR];
    windows->opens_at = wanted ? windows->started_at : UINT64_MAX;
    windows->opens_by_ticks = UINT64_MAX;
    windows->stands_for = sim.model == MODEL_DETAIL;
    /* Equal processes of a run must not place their windows alike, or they would err alike. */
    windows->random += (uint64_t)(sim.record->header.id - 1) * GOLDEN_RATIO_64;
    windows->drift = windows->skipped_share = 0;
    if (wanted)
        outcome_costs_start(self);
    l3_contention_init(&self->machine.contention, &sim.settings->cpu,
                       &self->bank->totals[EVENT_CYCLES]);
}

void windows_resume(struct sim_thread *self, uint64_t skipped, uint64_t delay, uint64_t length) {
    struct windows *windows = &self->windows;
    uint64_t now = self->bank->totals[EVENT_IR];
    windows->skipped_share = (uint32_t)lesser(skipped * SCALE_ONE / length + 1, UINT32_MAX);
    windows->gap_in_bursts = (uint32_t)greater(length / WINDOWS_PER_BURST, SHORTEST_GAP);
    if (sim.settings->no_windows)
        return;
    windows->closed_at = now;
    windows->opens_at = now + delay + windows->gap_in_bursts / 2;
    windows->opens_by_ticks = UINT64_MAX;
}

bool windows_advance(struct sim_thread *self) {
    struct windows *windows = &self->windows;
    if (windows->stands_for && windows->left <= 0)
        close_window(self);
    else if (self->bank->totals[EVENT_IR] >= windows->opens_at ||
             self->bank->totals[EVENT_CYCLES] >= windows->opens_by_ticks)
        open_window(self);
    return windows->stands_for;
}

void windows_take_causes(struct sim_thread *self) {
    for (unsigned cause = 0; cause < CAUSE_COUNT; cause++) {
        uint64_t *spent = &self->core.spent[cause];
        self->bank->totals[EVENT_RETIRING + cause] += *spent / CPU_TICK * self->windows.stands_for;
        *spent %= CPU_TICK;
    }
}
