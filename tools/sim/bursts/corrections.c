/* Corrects the bias of rates that rest on few executions. Runs in the dispatcher.
 *
 * A block's executions come in clusters of which only the first misses, and a few bursts mostly
 * catch small clusters. Some misses, such as the first touch of a line, never come again. So each
 * burst is also a test: its events are set against those that the old rates predict for it. Their
 * ratio then corrects what gaps charge. There is one for each kind of site, each depth of outcome
 * and each degree of familiarity, which is how often bursts have seen the block. */
#include "tools/sim/bursts/bursts.h"
#include "tools/sim/bursts/rates.h"
#include "tools/sim/kernel/kernel.h"

enum { TEST_MEMORY = 32 /* in bursts */, FAMILIAR_REACH = WHOLE / 8 };

/* A test starts as if this many events had been predicted rightly. */
static const uint16_t assumed_events[DEPTHS] = {1024, 256, 32};

static unsigned familiarity_of(const struct block_sums *block) {
    if (!block->executions)
        return 0;
    unsigned bits = 31 - __builtin_clz(block->executions / SUM_ONE | 1);
    return lesser(1 + bits / 2, FAMILIARITIES - 1);
}

struct by_depth {
    uint64_t of[DEPTHS];
};

static struct by_depth events_in(const uint64_t of[SUM_COUNT]) {
    return (struct by_depth){{minus_or_zero(of[SUM_EVENTS], of[SUM_L2_MISSES]),
                              minus_or_zero(of[SUM_L2_MISSES], of[SUM_FAR_MISSES]),
                              of[SUM_FAR_MISSES]}};
}

/* The far misses of a heavy site go by no rate. */
static unsigned rated_depths(const struct rates *rates, uint32_t outer) {
    return rates->outer_sites[outer].is_heavy ? DEPTH_FAR : DEPTHS;
}

void corrections_test(struct sim_thread *self, uint32_t id, uint64_t executions) {
    struct rates *rates = self->bursts.rates;
    const struct block_sums *block = &rates->blocks[id];
    struct rate_test(*tests)[DEPTHS] = rates->tests[familiarity_of(block)];
    uint64_t charged = SUM_ONE * executions /
                       charges_clustering(rates, id, block_counter(self, id)[0] + executions / 2);
    for (uint32_t link = block->first_site; link; link = rates->sites[link].next_in_block) {
        const struct site_sums *sums = &rates->sites[link];
        struct by_depth events = events_in(sums->of);
        for (unsigned depth = 0, end = rated_depths(rates, sums->outer); depth < end; depth++) {
            uint64_t found = (uint64_t)SUM_ONE * sums->new_events[depth];
            tests[sums->kind][depth].found += found;
            if (block->executions && events.of[depth] > found)
                tests[sums->kind][depth].predicted +=
                    (events.of[depth] - found) * charged / block->executions;
        }
    }
    if (block->executions)
        return;
    struct site_list list;
    rates_list_sites(&list, id);
    for (const struct listed_site *at = list.sites; at < list.sites + list.count; at++) {
        const struct new_sites *sites = &rates->new_sites[at->kind];
        for (unsigned depth = 0; depth < DEPTHS; depth++)
            tests[at->kind][depth].predicted +=
                events_in(sites->of).of[depth] * charged / (sites->executions + 1);
    }
}

/* A few hot blocks can rule the test of the most familiar, and a change in one of those must not
 * spoil the rates of the others. So that correction is kept small. */
static void end_test(struct rate_test *test, unsigned familiarity, enum depth depth,
                     uint64_t forgotten) {
    uint64_t assumed = (uint64_t)assumed_events[depth] * SUM_ONE;
    test->predicted = shrunk(test->predicted, forgotten);
    test->found = shrunk(test->found, forgotten);
    uint64_t ratio = WHOLE * (test->found + assumed) / (test->predicted + assumed);
    uint64_t reach = familiarity < FAMILIARITIES - 1 ? WHOLE - 1 : FAMILIAR_REACH;
    test->correction = greater(lesser(ratio, WHOLE + reach), WHOLE - reach);
}

void corrections_end_burst(struct sim_thread *self) {
    /* Before the first burst there were no rates to test. */
    uint64_t forgotten = self->bursts.period ? WHOLE / TEST_MEMORY : WHOLE;
    for (unsigned familiarity = 0; familiarity < FAMILIARITIES; familiarity++)
        for (unsigned kind = 0; kind < SITE_KINDS; kind++)
            for (unsigned depth = 0; depth < DEPTHS; depth++)
                end_test(&self->bursts.rates->tests[familiarity][kind][depth], familiarity, depth,
                         forgotten);
}

void corrections_apply(const struct rates *rates, uint32_t id, enum site_kind kind, uint32_t outer,
                       uint64_t of[SUM_COUNT]) {
    unsigned familiarity = familiarity_of(&rates->blocks[id]);
    uint64_t factors[DEPTHS] = {WHOLE, WHOLE, WHOLE};
    for (unsigned depth = 0; depth < DEPTHS; depth++)
        if (rates->tests[familiarity][kind][depth].correction)
            factors[depth] = rates->tests[familiarity][kind][depth].correction;
    if (rated_depths(rates, outer) < DEPTHS) {
        factors[DEPTH_NEAR] =
            factors[DEPTH_NEAR] * far_misses_share_left(&rates->outer_sites[outer]) / WHOLE;
        factors[DEPTH_FAR] = 0;
    }
    struct by_depth events = events_in(of);
    uint64_t shallow_ticks = minus_or_zero(of[SUM_TICKS], of[SUM_NEAR_TICKS] + of[SUM_FAR_TICKS]);
    of[SUM_LAST_MISSES] = of[SUM_LAST_MISSES] * factors[DEPTH_FAR] / WHOLE;
    of[SUM_FAR_MISSES] = events.of[DEPTH_FAR] * factors[DEPTH_FAR] / WHOLE;
    of[SUM_L2_MISSES] = of[SUM_FAR_MISSES] + events.of[DEPTH_NEAR] * factors[DEPTH_NEAR] / WHOLE;
    of[SUM_EVENTS] = of[SUM_L2_MISSES] + events.of[DEPTH_SHALLOW] * factors[DEPTH_SHALLOW] / WHOLE;
    of[SUM_FAR_TICKS] = of[SUM_FAR_TICKS] * factors[DEPTH_FAR] / WHOLE;
    of[SUM_NEAR_TICKS] = of[SUM_NEAR_TICKS] * factors[DEPTH_NEAR] / WHOLE;
    of[SUM_TICKS] =
        of[SUM_FAR_TICKS] + of[SUM_NEAR_TICKS] + shallow_ticks * factors[DEPTH_SHALLOW] / WHOLE;
}
