/* Charges the blocks that run in a gap by their rates. Runs in the dispatcher.
 *
 * Cycles. A block adds its standing cost, and the ticks of its mean outcomes, each time that it
 * runs. So cycles follow exact counts, in calls and Python lines too.
 *
 * Events. Adding eight fractions in each block would cost too much, so misses and mispredicts are
 * sampled. The block that completes a period of instructions is charged the events that it would
 * have in a whole period. That is right on average for every site and every call. */
#include "tools/sim/bursts/rates.h"
#include "tools/sim/kernel/faults.h"
#include "tools/sim/outcomes.h"

enum {
    CLUSTERED_EXECUTIONS = 1024,
    MOST_UNSEEN_PER_SEEN = 128,
    WELL_SEEN_EXECUTIONS = 1024,
    RARE_SAMPLES = 8, /* a block is rare if fewer than this stand for all of its executions */
};

/* A block has no cost until this thread meets it. That is before it first runs, unless another
 * thread has translated it. This pays for the executions that went free. */
static void pay_for(struct sim_thread *self, uint32_t id, uint64_t executions) {
    uint64_t ticks = executions * block_ticks(self, id);
    if (!ticks)
        return;
    self->bank->cells[sim.record->blocks[id].first_cell] += ticks;
    totals_add_wide(self, (uint64_t[RUNNING_EVENT_COUNT]){[EVENT_CYCLES] = ticks});
}

/* A block that has run far more often in gaps than bursts have seen must run in clusters, as a loop
 * does. Only the first execution of a cluster is like those that were seen, or like those of a rare
 * block. So its rates are divided by this. */
uint64_t charges_clustering(const struct rates *rates, uint32_t id, uint64_t executions) {
    uint64_t seen = rates->blocks[id].executions / SUM_ONE;
    return seen >= WELL_SEEN_EXECUTIONS
               ? 1
               : 1 + executions / (CLUSTERED_EXECUTIONS + seen * MOST_UNSEEN_PER_SEEN);
}

static uint64_t clustering_of(const struct sim_thread *self, uint32_t id) {
    return charges_clustering(self->bursts.rates, id, block_counter(self, id)[0]);
}

/* A site's rates are its sums over the divisor. */
struct site_rates {
    uint32_t site;
    enum site_kind kind;
    uint64_t of[SUM_COUNT], divisor;
};

/* Goes through the sites of a block that have rates. */
struct site_walk {
    struct sim_thread *self;
    uint32_t block, link, listed;
    uint64_t clustering;
    struct site_list list; /* if no burst has seen the block */
};

static void begin_walk(struct site_walk *walk, struct sim_thread *self, uint32_t id) {
    const struct block_sums *block = &self->bursts.rates->blocks[id];
    walk->self = self;
    walk->block = id;
    walk->link = block->executions ? block->first_site : 0;
    walk->listed = walk->list.count = 0;
    walk->clustering = clustering_of(self, id);
    if (!block->executions)
        rates_list_sites(&walk->list, id);
}

static bool next_site(struct site_walk *walk, struct site_rates *found) {
    const struct rates *rates = walk->self->bursts.rates;
    uint32_t outer = 0;
    if (walk->link) {
        const struct site_sums *sums = &rates->sites[walk->link];
        outer = sums->outer;
        walk->link = sums->next_in_block;
        found->site = sums->key;
        found->kind = sums->kind;
        found->divisor = rates->blocks[walk->block].executions;
        memcpy(found->of, sums->of, sizeof found->of);
    } else if (walk->listed < walk->list.count) {
        found->site = walk->list.sites[walk->listed].site;
        found->kind = walk->list.sites[walk->listed++].kind;
        found->divisor = rates->new_sites[found->kind].executions + 1;
        memcpy(found->of, rates->new_sites[found->kind].of, sizeof found->of);
    } else {
        return false;
    }
    corrections_apply(rates, walk->block, found->kind, outer, found->of);
    found->divisor *= walk->clustering;
    return true;
}

void charges_set_cost(struct sim_thread *self, uint32_t id) {
    struct block_sums *block = &self->bursts.rates->blocks[id];
    struct site_walk walk;
    uint64_t ticks = 0;
    begin_walk(&walk, self, id);
    for (struct site_rates site; next_site(&walk, &site);)
        ticks += SUM_ONE * site.of[SUM_TICKS] / site.divisor;
    ticks = divide_at_random(self, ticks, SUM_ONE);
    set_block_ticks(self, id, ticks_outside_gaps(self, id) + (int64_t)ticks);
    if (!block->has_cost)
        pay_for(self, id, block_counter(self, id)[0]);
    block->has_cost = true;
}

bool charges_meet_block(struct sim_thread *self, uint32_t id) {
    bool is_clustered = id && clustering_of(self, id) > 1;
    if (id && (is_clustered || !self->bursts.rates->blocks[id].has_cost))
        charges_set_cost(self, id);
    return !is_clustered;
}

struct site_counts charges_so_far(struct sim_thread *self, uint32_t site, uint32_t block) {
    const uint64_t *counters = &self->bank->counters[counter_index(MODEL_FAST, block)],
                   *cells = &self->bank->cells[site_cell(site)];
    struct pending_events pending = pending_events_in(*pending_at(&self->vm->cpu, site));
    /* Where only totals are wanted, hot blocks are not counted. */
    uint64_t executions =
        sim.settings->only_totals ? UINT64_MAX : counters[0] + counters[GAP_COUNTER];
    return (struct site_counts){executions, cells[0] + pending.count,
                                cells[1] + pending.last_level};
}

/* One sample's charges, as they are gathered. */
struct sample_charges {
    struct sim_thread *self;
    uint32_t block;
    uint64_t executions; /* that the sample stands for, times SUM_ONE */
    uint64_t amounts[RUNNING_EVENT_COUNT];
    bool is_too_coarse; /* some site had no room for its events */
};

/* A sample can stand for more executions than a rare block has ever had, but no site can miss more
 * often than it runs. What does not fit goes to other rare blocks, whose events are rough anyway.
 */
static void fit_to_site(struct sample_charges *charges, uint32_t site, enum site_kind kind,
                        uint64_t *amounts) {
    struct site_counts counts = charges_so_far(charges->self, site, charges->block);
    uint64_t room = minus_or_zero(counts.executions, counts.events);
    charges->is_too_coarse |= amounts[SUM_EVENTS] > room;
    uint64_t *owed = &charges->self->bursts.rates->owed[kind], due = amounts[SUM_EVENTS];
    bool is_rare = counts.executions / RARE_SAMPLES < charges->executions / SUM_ONE;
    amounts[SUM_EVENTS] = lesser(due + (is_rare ? lesser(*owed, 2 * due) : 0), room);
    *owed += due - amounts[SUM_EVENTS];
    amounts[SUM_LAST_MISSES] =
        lesser(amounts[SUM_LAST_MISSES],
               minus_or_zero(counts.events + amounts[SUM_EVENTS], counts.last_misses));
}

/* The block has been charged these ticks as a whole. They belong to the site's instruction. */
static void place_ticks(struct sim_thread *self, uint32_t block, uint32_t site, uint64_t ticks) {
    int64_t unplaced = unplaced_ticks(self, block);
    ticks = unplaced > 0 ? lesser(ticks, unplaced) : 0;
    self->bank->cells[sim.record->blocks[block].first_cell] -= ticks;
    self->bank->cells[site_row(site)] += ticks;
}

static void charge_site(struct sample_charges *charges, const struct site_rates *rates) {
    struct sim_thread *self = charges->self;
    uint32_t site = rates->site;
    enum site_kind kind = rates->kind;
    uint64_t amounts[SUM_COUNT] = {0};
    for (unsigned sum = 0; sum <= SUM_TICKS; sum++)
        if (rates->of[sum])
            amounts[sum] = divide_at_random(self, rates->of[sum] * charges->executions / SUM_ONE,
                                            rates->divisor);
    if (!bursts_follow_site(site))
        far_misses_crowd_l2(self, amounts[SUM_L2_MISSES]);
    fit_to_site(charges, site, kind, amounts);
    for (unsigned sum = 0; sum < event_sums_of(kind); sum++) {
        if (!amounts[sum])
            continue;
        charges->amounts[events_of_sums[kind][sum]] += amounts[sum];
        if (sum <= SUM_LAST_MISSES)
            self->bank->cells[site_cell(site) + sum] += amounts[sum];
        sampling_after_many(self, site, events_of_sums[kind][sum], amounts[sum]);
    }
    place_ticks(self, charges->block, site, amounts[SUM_TICKS]);
}

bool charges_for_sample(struct sim_thread *self, const struct vm_block *block,
                        uint64_t instructions) {
    const struct rates *rates = self->bursts.rates;
    const struct block_sums *known = &rates->blocks[block->id];
    struct sample_charges charges = {
        .self = self, .block = block->id, .executions = SUM_ONE * instructions / block->count};
    if (!block->id) /* the record had no room to describe it */
        return true;
    if (!known->has_cost) { /* it also stands for the blocks that this thread will never meet */
        charges_meet_block(self, block->id);
        uint64_t paid = block_counter(self, block->id)[0];
        pay_for(self, block->id, paid ? minus_or_zero(charges.executions / SUM_ONE, paid) : 0);
    }
    struct site_walk walk;
    begin_walk(&walk, self, block->id);
    for (struct site_rates site; next_site(&walk, &site);)
        charge_site(&charges, &site);
    totals_add_wide(self, charges.amounts);
    if (estimates_time())
        faults_after_sample(self, block);
    return !charges.is_too_coarse;
}
