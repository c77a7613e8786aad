/* Moves a thread through the phases of --model=fast, and takes the samples of its gaps.
 *
 * Phases are measured in instructions and simulated cycles, so equal runs get equal bursts. */
#include "tools/sim/bursts/bursts.h"

#include "tools/model/random.h"
#include "tools/sim/blocks.h"
#include "tools/sim/bursts/rates.h"
#include "tools/sim/calls/call_stack.h"
#include "tools/sim/kernel/faults.h"
#include "tools/sim/python/python.h"
#include "tools/sim/totals.h"

#include <sys/mman.h>

/* Lengths in instructions. In code that is slower than SLOW_CYCLES_PER_INSTRUCTION, a phase ends by
 * its cycles instead, so that bursts are where the time goes. */
enum {
    FULL_LENGTH = 100 << 20,
    LATER_FULL_LENGTH = 8 << 20, /* for other threads, once one has had a gap */
    FIRST_MEASURED_LENGTH = 2 << 20,
    /* The more code a program runs through, the longer its predictors and L2 take to warm up. */
    WARM_UP_PER_BLOCK = 320,
    SHORTEST_WARM_UP = 256 << 10,
    LONGEST_WARM_UP = 6 << 20,
    SHORTEST_MEASURED = 384 << 10,
    /* A gap is so many times as long as a burst, plus once for each step of the thread's age. */
    LEAST_GAP_RATIO = 6,
    MOST_GAP_RATIO = 40,
    GAP_RATIO_STEP = 64 << 20,
    /* The period between two samples of a gap is at most 1/PERIOD_SHARE of that age. */
    SHORTEST_PERIOD = 12 << 10,
    LONGEST_PERIOD = 128 << 10,
    PERIOD_SHARE = 16 << 10,
    /* The period shrinks where code is so rare that one sample in this many overshoots. */
    PERIOD_PATIENCE = 128,
    SLOW_CYCLES_PER_INSTRUCTION = 2,
    /* A gap ends once it has run this long in blocks that bursts have hardly seen, unless bursts
     * already take 1/MOST_BURST_SHARE of the run. */
    UNFAMILIAR_LENGTH = 80 << 10,
    MOST_BURST_SHARE = 6,
    /* A glimpse comes after so many priced_misses, or 1/GLIMPSE_SHARE of all so far, unless
     * they are so sparse that its window would see few. */
    LEAST_GLIMPSE_MISSES = 256 << 10,
    GLIMPSE_SHARE = 128,
    MOST_INSTRUCTIONS_PER_MISS = 16,
    /* With a stale L1 and TLB, a window sees extra misses, which hide part of each real one. */
    GLIMPSE_WARM_UP = 30 << 10,
    GLIMPSE_LENGTH = 3 << 10,
    STRESS_FACTOR = 1024, /* by which tests shorten the phases */
};

static uint64_t age_of(const struct sim_thread *self) {
    return self->bank->totals[EVENT_IR];
}

static uint64_t scaled(uint64_t length) {
    return sim.settings->stresses_bursts ? length / STRESS_FACTOR : length;
}

/* A length near this mean. A fixed one could keep step with a loop. */
static uint64_t about(struct sim_thread *self, uint64_t mean) {
    return mean / 2 + random_below(&self->bursts.random, (uint32_t)mean);
}

static void begin_phase(struct sim_thread *self, enum burst_phase phase, uint64_t length) {
    struct thread_bursts *bursts = &self->bursts;
    bursts->phase = phase;
    bursts->counter_offset = phase == PHASE_GAP ? GAP_COUNTER : 0;
    bursts->hears_outcomes = phase != PHASE_FULL;
    bursts->ends_at = age_of(self) + length;
    bursts->ends_by_ticks =
        self->bank->totals[EVENT_CYCLES] + length * SLOW_CYCLES_PER_INSTRUCTION * TICKS_PER_CYCLE;
    if (phase == PHASE_MEASURED || phase == PHASE_WARM_UP)
        bursts->in_bursts += length;
}

/* Ends the gap, if bursts have not taken too much of the run. */
static void ask_for_burst(struct sim_thread *self) {
    if (self->bursts.in_bursts < age_of(self) / MOST_BURST_SHARE) {
        self->bursts.ends_at = 0;
        self->bank->guard = UINT64_MAX; /* the next poll leaves generated code */
    }
}

static bool is_glimpse_due(const struct sim_thread *self) {
    return self->bursts.priced_misses >= self->bursts.glimpse_at;
}

/* Runs on the probe stack. */
static void on_followed_line(struct isa_thread *cpu, uint64_t line, uint64_t unused,
                             uint32_t site) {
    struct sim_thread *self = sim_thread(cpu);
    (void)unused;
    far_misses_follow(self, site & ~SITE_MASKED, line);
    if (is_glimpse_due(self))
        self->bank->guard = UINT64_MAX;
}

void bursts_start(struct sim_thread *self) {
    self->vm->cpu.hooks.data = on_followed_line;
    struct rates *rates = self->bursts.rates;
    if (rates) /* a forked child starts afresh */
        SYSCALL(madvise, rates, sizeof *rates, MADV_DONTNEED);
    else if ((rates = system_reserve(sizeof *rates, PROT_READ | PROT_WRITE)))
        vm_count_own_memory(sizeof *rates);
    bool was_in_gap = is_in_gap(self);
    /* Without that memory, the thread stays as slow as under --model=sim. */
    self->bursts = (struct thread_bursts){.ends_at = rates ? scaled(FULL_LENGTH) : UINT64_MAX,
                                          .ends_by_ticks = UINT64_MAX,
                                          .warm_up = SHORTEST_WARM_UP,
                                          .glimpse_at = scaled(LEAST_GLIMPSE_MISSES),
                                          .rates = rates};
    if (rates)
        far_misses_start(self);
    self->machine.contention.is_in_gap = false;
    self->machine.contention.burst_began = 0;
    if (was_in_gap) {
        python_thread_init(self);
        tool_forget_code(self->vm);
    }
}

/* Enters a gap or leaves one. The two kinds of code keep different words of the totals, and the
 * open calls must not return into the kind that has ended. */
static void switch_code(struct sim_thread *self, enum burst_phase phase, uint64_t length) {
    if (estimates_time())
        faults_catch_up(self);
    totals_end_epoch(self);
    begin_phase(self, phase, length);
    python_thread_init(self);
    tool_forget_code(self->vm);
}

static void plan_sample(struct sim_thread *self, uint64_t now) {
    struct thread_bursts *bursts = &self->bursts;
    uint64_t longest = greater(lesser(now / PERIOD_SHARE, LONGEST_PERIOD), SHORTEST_PERIOD);
    bursts->mean_period = greater(lesser(bursts->mean_period, longest), SHORTEST_PERIOD);
    bursts->period = about(self, bursts->mean_period);
    bursts->sample_at = now + bursts->period;
}

static uint64_t measured_length(const struct thread_bursts *bursts) {
    return greater(bursts->warm_up / 3, SHORTEST_MEASURED);
}

static uint64_t usual_gap(const struct sim_thread *self) {
    return (self->bursts.warm_up + measured_length(&self->bursts)) *
           lesser(LEAST_GAP_RATIO + age_of(self) / GAP_RATIO_STEP, MOST_GAP_RATIO);
}

static void stop_models(struct sim_thread *self) {
    struct thread_bursts *bursts = &self->bursts;
    machine_begin_gap(&self->machine);
    bursts->familiar_at = age_of(self);
    bursts->sample_at += age_of(self);
    totals_end_epoch(self);
}

static void begin_gap(struct sim_thread *self) {
    struct thread_bursts *bursts = &self->bursts;
    switch_code(self, PHASE_GAP, scaled(about(self, usual_gap(self))));
    uint64_t wanted = (uint64_t)WARM_UP_PER_BLOCK * rates_end_measuring(self);
    bursts->warm_up = greater(
        lesser(bursts->period ? (3 * bursts->warm_up + wanted) / 4 : wanted, LONGEST_WARM_UP),
        SHORTEST_WARM_UP);
    if (!bursts->period) {
        tool_notice(
            "--model=fast has estimated cycles, misses, mispredictions and where page faults "
            "fall from short bursts; instructions, accesses, branches and calls are exact");
        plan_sample(self, 0);
    }
    bursts->gap_began_at = age_of(self);
    stop_models(self);
}

/* Windows run after a delay, and for this long. They price each outcome apart, so in a burst it
 * matters little that stale models give too many. */
static void start_models(struct sim_thread *self, uint64_t skipped, uint64_t delay,
                         uint64_t length) {
    struct thread_bursts *bursts = &self->bursts;
    machine_end_gap(&self->machine);
    windows_resume(self, skipped, delay, length);
    bursts->sample_at -= age_of(self); /* only gaps count towards a period */
    totals_end_epoch(self);
}

static void begin_warm_up(struct sim_thread *self) {
    struct thread_bursts *bursts = &self->bursts;
    switch_code(self, PHASE_WARM_UP, scaled(bursts->warm_up));
    start_models(self, age_of(self) - bursts->gap_began_at, 0,
                 scaled(bursts->warm_up + measured_length(bursts)));
}

static void glimpse_if_dense(struct sim_thread *self) {
    struct thread_bursts *bursts = &self->bursts;
    uint64_t wait = greater(bursts->priced_misses / GLIMPSE_SHARE, scaled(LEAST_GLIMPSE_MISSES));
    bool is_dense = age_of(self) - bursts->glimpse_planned_at < wait * MOST_INSTRUCTIONS_PER_MISS;
    bursts->glimpse_at = bursts->priced_misses + about(self, lesser(wait, UINT32_MAX));
    bursts->glimpse_planned_at = age_of(self);
    if (!is_dense)
        return;
    bursts->gap_ends_at = bursts->ends_at;
    bursts->gap_ends_by_ticks = bursts->ends_by_ticks;
    switch_code(self, PHASE_GLIMPSE, scaled(GLIMPSE_WARM_UP) + GLIMPSE_LENGTH);
    bursts->ends_by_ticks = UINT64_MAX;
    start_models(self, 0, scaled(GLIMPSE_WARM_UP), GLIMPSE_LENGTH);
}

static void end_glimpse(struct sim_thread *self) {
    switch_code(self, PHASE_GAP, 0);
    self->bursts.ends_at = self->bursts.gap_ends_at;
    self->bursts.ends_by_ticks = self->bursts.gap_ends_by_ticks;
    stop_models(self);
}

static void begin_measuring(struct sim_thread *self) {
    struct thread_bursts *bursts = &self->bursts;
    rates_begin_measuring(self);
    begin_phase(self, PHASE_MEASURED, scaled(measured_length(bursts)));
    totals_end_epoch(self);
}

void bursts_advance(struct sim_thread *self) {
    struct thread_bursts *bursts = &self->bursts;
    if (bursts->phase == PHASE_FULL && sim.shared->has_gaps && self->bank_number && bursts->rates)
        bursts->ends_at = scaled(LATER_FULL_LENGTH);
    bool is_over = age_of(self) >= bursts->ends_at ||
                   self->bank->totals[EVENT_CYCLES] >= bursts->ends_by_ticks;
    if (!is_over && is_in_gap(self) && is_glimpse_due(self))
        glimpse_if_dense(self);
    if (!is_over || self->windows.stands_for)
        return;
    switch ((enum burst_phase)bursts->phase) {
    case PHASE_FULL:
        rates_begin_measuring(self);
        begin_phase(self, PHASE_MEASURED, scaled(FIRST_MEASURED_LENGTH));
        break;
    case PHASE_MEASURED:
        begin_gap(self);
        break;
    case PHASE_GAP:
        begin_warm_up(self);
        break;
    case PHASE_WARM_UP:
        begin_measuring(self);
        break;
    case PHASE_GLIMPSE:
        end_glimpse(self);
        break;
    }
}

/* The block holds the last instruction of a period, and stands for all of that period. */
static void take_sample(struct sim_thread *self, const struct vm_block *block) {
    struct thread_bursts *bursts = &self->bursts;
    if (charges_for_sample(self, block, bursts->period))
        bursts->mean_period += bursts->mean_period / PERIOD_PATIENCE;
    else
        bursts->mean_period -= bursts->mean_period / 4;
    plan_sample(self, bursts->sample_at);
    totals_end_epoch(self);
}

void bursts_enter_block(struct sim_thread *self, const struct vm_block *block) {
    struct thread_bursts *bursts = &self->bursts;
    uint64_t now = age_of(self) + (uint16_t)(self->vm->cpu.totals[0] - self->bank->epoch_start[0]);
    for (uint64_t line = block->address >> LINE_SHIFT;
         line << LINE_SHIFT < block->address + block->size; line++)
        if (is_followed(line)) /* so that bursts know which code is new */
            stale_cache_follow(&sim.shared->l3, line);
    if (now + block->count >= bursts->sample_at)
        take_sample(self, block);
    if (charges_meet_block(self, block->id))
        bursts->familiar_at = now;
    else if (now - bursts->familiar_at >= scaled(UNFAMILIAR_LENGTH))
        ask_for_burst(self);
}

struct outcome bursts_hear(struct sim_thread *self, uint32_t site, struct outcome outcome,
                           uint64_t address) {
    if (is_in_gap(self)) { /* a traced block runs the models even there */
        if (outcome.source > SOURCE_L2 && address && is_followed(address >> LINE_SHIFT) &&
            bursts_follow_site(site))
            far_misses_charge(self, site, address >> LINE_SHIFT, outcome);
        return (struct outcome){0};
    }
    outcome.ticks = far_misses_hear(self, site, outcome, address);
    if (self->bursts.phase == PHASE_MEASURED)
        rates_learn(self, site, outcome);
    return outcome;
}
