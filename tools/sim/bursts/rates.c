/* Learns the rates of blocks; see rates.h. Unless noted there, it runs in the dispatcher. */
#include "tools/sim/bursts/rates.h"

#include "tools/sim/bursts/bursts.h"

enum {
    /* After a burst, a block forgets as many executions as the burst has added, so that a few
     * cannot outweigh many. But it forgets at most 1/LEAST_MEMORY of them, and keeps at least
     * these. */
    LEAST_MEMORY = 4,
    KEPT_EXECUTIONS = 2048,
    NEW_SITE_MEMORY = 16,  /* in bursts */
    RARE_EXECUTIONS = 256, /* in one burst */
};

const uint8_t events_of_sums[SITE_KINDS][SUM_TICKS] = {
    [ACCESS_FETCH] = {EVENT_I1MR, EVENT_ILMR, EVENT_L2_FETCH_MISSES, EVENT_ITLB_MISSES},
    [ACCESS_READ] = {EVENT_D1MR, EVENT_DLMR, EVENT_L2_READ_MISSES, EVENT_DTLB_READ_MISSES},
    [ACCESS_WRITE] = {EVENT_D1MW, EVENT_DLMW, EVENT_L2_WRITE_MISSES, EVENT_DTLB_WRITE_MISSES},
    [SITE_CONDITIONAL] = {EVENT_BCM},
    [SITE_INDIRECT] = {EVENT_BIM},
};

static uint32_t *bucket_of(struct rates *rates, uint32_t key) {
    return &rates->buckets[key * GOLDEN_RATIO_32 >> (32 - RATE_BUCKET_BITS)];
}

struct site_sums *rates_known_sums(struct rates *rates, uint32_t key) {
    for (uint32_t link = *bucket_of(rates, key); link; link = rates->sites[link].next_in_bucket)
        if (rates->sites[link].key == key)
            return &rates->sites[link];
    return NULL;
}

struct site_sums *rates_add_sums(struct rates *rates, uint32_t key) {
    if (rates->site_count == MOST_RATED_SITES - 1)
        return NULL;
    struct site_sums *sums = &rates->sites[++rates->site_count];
    sums->key = key;
    sums->next_in_bucket = *bucket_of(rates, key);
    *bucket_of(rates, key) = rates->site_count;
    return sums;
}

static struct site_sums *add_site(struct rates *rates, uint32_t site, struct outcome outcome) {
    struct site_sums *sums = rates_add_sums(rates, site);
    if (!sums)
        return NULL;
    sums->block = site_block(site);
    sums->next_in_block = rates->blocks[sums->block].first_site;
    rates->blocks[sums->block].first_site = rates->site_count;
    while (sums->kind < SITE_KINDS - 1 && !(outcome.events >> events_of_sums[sums->kind][0] & 1))
        sums->kind++;
    return sums;
}

static void learn_outcome(struct sim_thread *self, uint32_t site, struct outcome outcome) {
    struct site_sums *sums = rates_known_sums(self->bursts.rates, site);
    sums = sums ? sums : add_site(self->bursts.rates, site, outcome);
    if (!sums)
        return;
    sums->of[SUM_TICKS] += (uint64_t)SUM_ONE * outcome.ticks;
    for (unsigned sum = 0; sum < event_sums_of(sums->kind); sum++)
        sums->of[sum] +=
            (uint64_t)SUM_ONE * (outcome.events >> events_of_sums[sums->kind][sum] & 1);
    sums->new_events[(outcome.source > SOURCE_L2) + is_far(outcome)]++;
    if (outcome.source > SOURCE_L2 && sums->kind < ACCESS_KINDS)
        far_misses_learn(self, sums, outcome);
}

static void learn_outcomes(struct sim_thread *self) {
    enum { AHEAD = 12 };
    struct rates *rates = self->bursts.rates;
    const struct unlearned *next = rates->unlearned, *end = next + rates->unlearned_count;
    for (; next < end; next++) {
        if (end - next > AHEAD) {
            const struct site_sums *sums = &rates->sites[*bucket_of(rates, next[AHEAD].site)];
            __builtin_prefetch(sums);
            __builtin_prefetch(&sums->of[SUM_TICKS]);
        }
        learn_outcome(self, next->site, next->outcome);
    }
    rates->unlearned_count = 0;
}

void rates_learn(struct sim_thread *self, uint32_t site, struct outcome outcome) {
    struct rates *rates = self->bursts.rates;
    __builtin_prefetch(bucket_of(rates, site));
    rates->unlearned[rates->unlearned_count++] = (struct unlearned){site, outcome};
    if (rates->unlearned_count == UNLEARNED_OUTCOMES)
        learn_outcomes(self);
}

static void list_site(struct site_list *list, uint32_t row, unsigned column, unsigned kind) {
    list->sites[list->count++] =
        (struct listed_site){make_site(row, column, kind == ACCESS_WRITE), kind};
}

void rates_list_sites(struct site_list *list, uint32_t id) {
    const struct record_block *block = &sim.record->blocks[id];
    uint32_t row = block->first_cell + 1;
    list->count = 0;
    for (unsigned i = 0; i < lesser(block->instruction_count, ISA_MAX_BLOCK); i++) {
        struct record_instruction instruction =
            sim.record->instructions[block->first_instruction + i];
        struct cell_row columns = cell_row(MODEL_FAST, instruction);
        if (instruction.flags & RECORD_ENTERS_LINE)
            list_site(list, row, columns.fetch, ACCESS_FETCH);
        if (instruction.reads)
            list_site(list, row, columns.reads, ACCESS_READ);
        if (instruction.writes > instruction.reads)
            list_site(list, row, columns.writes, ACCESS_WRITE);
        if (i + 1 == block->instruction_count &&
            instruction.flags & (RECORD_CONDITIONAL | RECORD_INDIRECT))
            list_site(list, row, columns.mispredicts,
                      instruction.flags & RECORD_CONDITIONAL ? SITE_CONDITIONAL : SITE_INDIRECT);
        row += columns.size;
    }
}

static void learn_from_new_block(struct rates *rates, uint32_t id) {
    const struct block_sums *block = &rates->blocks[id];
    struct site_list list;
    rates_list_sites(&list, id);
    for (unsigned i = 0; i < list.count; i++)
        rates->new_sites[list.sites[i].kind].executions += block->executions;
    for (uint32_t link = block->first_site; link; link = rates->sites[link].next_in_block)
        for (unsigned sum = 0; sum < SUM_COUNT; sum++)
            rates->new_sites[rates->sites[link].kind].of[sum] += rates->sites[link].of[sum];
}

static void learn_from_block(struct sim_thread *self, uint32_t id, uint64_t executions) {
    struct rates *rates = self->bursts.rates;
    struct block_sums *block = &rates->blocks[id];
    bool is_new = !block->executions, needs_probes = false;
    corrections_test(self, id, executions);
    block->executions = (uint32_t)lesser(block->executions + SUM_ONE * executions, UINT32_MAX);
    if (is_new && executions <= RARE_EXECUTIONS)
        learn_from_new_block(rates, id);
    uint64_t forgotten =
        block->executions < KEPT_EXECUTIONS * SUM_ONE
            ? 0
            : lesser(executions * SUM_ONE * WHOLE / block->executions, WHOLE / LEAST_MEMORY);
    for (uint32_t link = block->first_site; link; link = rates->sites[link].next_in_block) {
        struct site_sums *sums = &rates->sites[link];
        memset(sums->new_events, 0, sizeof sums->new_events);
        needs_probes |= far_misses_start_following(rates, sums, block->executions);
        for (unsigned sum = 0; forgotten && sum < SUM_COUNT; sum++)
            sums->of[sum] = shrunk(sums->of[sum], forgotten);
    }
    block->executions = (uint32_t)shrunk(block->executions, forgotten);
    charges_set_cost(self, id);
    if (needs_probes)
        vm_translate_again(self->vm, sim.record->blocks[id].address, VARIANT_GAP);
}

/* Looks at the blocks that have run outside a gap since this was last called, and counts them. */
static uint32_t sweep(struct sim_thread *self, bool learns) {
    uint32_t ran = 0;
    struct record_bank *bank = self->bank;
    struct rates *rates = self->bursts.rates;
    uint32_t count = lesser(sim.record->header.block_count, LENGTH_OF(rates->blocks));
    for (uint32_t group = 0; group * BLOCKS_PER_MARK < count; group++) {
        if (!bank->ran_marks[group])
            continue;
        bank->ran_marks[group] = 0;
        uint32_t first = group * BLOCKS_PER_MARK, end = first + BLOCKS_PER_MARK;
        for (uint32_t id = first; learns && id < end; id++) {
            __builtin_prefetch(&rates->sites[rates->blocks[id].first_site]);
            __builtin_prefetch(&rates->sites[rates->blocks[id].first_site].of[SUM_TICKS]);
        }
        for (uint32_t id = greater(first, 1); id < end; id++) {
            uint64_t now = bank->counters[counter_index(MODEL_FAST, id)];
            if (learns && now > rates->blocks[id].counted && !sim.record->blocks[id].is_prefix)
                learn_from_block(self, id, now - rates->blocks[id].counted);
            ran += now > rates->blocks[id].counted;
            rates->blocks[id].counted = now;
        }
    }
    return ran;
}

void rates_begin_measuring(struct sim_thread *self) {
    sweep(self, false);
}

uint32_t rates_end_measuring(struct sim_thread *self) {
    RUNTIME_CHECK(is_in_gap(self));
    learn_outcomes(self);
    for (unsigned kind = 0; kind < SITE_KINDS; kind++) {
        struct new_sites *sites = &self->bursts.rates->new_sites[kind];
        sites->executions = shrunk(sites->executions, WHOLE / NEW_SITE_MEMORY);
        for (unsigned sum = 0; sum < SUM_COUNT; sum++)
            sites->of[sum] = shrunk(sites->of[sum], WHOLE / NEW_SITE_MEMORY);
    }
    uint32_t ran = sweep(self, true);
    corrections_end_burst(self);
    return ran;
}
