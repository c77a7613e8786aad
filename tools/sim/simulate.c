/* The hooks run on the probe stack in the middle of a block, and the rest in the dispatcher. */
#include "tools/sim/simulate.h"

#include "tools/sim/blocks.h"
#include "tools/sim/sampling.h"
#include "tools/sim/totals.h"

#define HAS(outcome, event) ((outcome).events >> EVENT_##event & 1)
#define OUT_OF_LINE static __attribute__((noinline))
#define SELDOM(condition) __builtin_expect(!!(condition), false)

/* The kinds of miss, in the order that they have among the events and in the packed words. */
enum miss_kind { MISS_FETCH, MISS_READ, MISS_WRITE };
_Static_assert(EVENT_D1MW == EVENT_I1MR + MISS_WRITE && EVENT_DLMW == EVENT_ILMR + MISS_WRITE &&
                   EVENT_L2_WRITE_MISSES == EVENT_L2_FETCH_MISSES + MISS_WRITE &&
                   EVENT_DTLB_WRITE_MISSES == EVENT_ITLB_MISSES + MISS_WRITE,
               "order of misses");

static inline void count_thread_events(struct sim_thread *self, struct outcome outcome,
                                       enum miss_kind kind) {
    self->bank->totals[EVENT_L2_FETCH_MISSES + kind] +=
        outcome.events >> (EVENT_L2_FETCH_MISSES + kind) & 1;
    self->bank->totals[EVENT_ITLB_MISSES + kind] +=
        outcome.events >> (EVENT_ITLB_MISSES + kind) & 1;
}

static inline void charge_ticks(struct sim_thread *self, uint32_t site, uint64_t ticks) {
    if (self->is_timed) {
        self->windows.outcome_ticks += ticks;
        return;
    }
    self->bank->cells[site_row(site)] += ticks;
    TOTALS_ADD(self, CYCLES, ticks);
}

ALWAYS_INLINE uint64_t *pending_at(struct isa_thread *cpu, uint32_t site) {
    return &bank_of(cpu)->pending[site_cell(site) / 2];
}

OUT_OF_LINE void move_pending(struct isa_thread *cpu, uint32_t site) {
    struct pending_events pending = pending_events_in(*pending_at(cpu, site));
    uint64_t *cells = bank_of(cpu)->cells;
    *pending_at(cpu, site) = 0;
    cells[site_cell(site)] += pending.count;
    cells[site_cell(site) + 1] += pending.last_level;
    cells[site_row(site)] += pending.ticks;
}

ALWAYS_INLINE void count_event(struct isa_thread *cpu, uint32_t site, uint64_t ticks,
                               uint64_t missed_last_level) {
    cpu->totals[PACKED_WORD_CYCLES] += PACKED(CYCLES, ticks);
    *pending_at(cpu, site) += (UINT64_C(1) << PENDING_COUNT_SHIFT) +
                              (missed_last_level << PENDING_LAST_LEVEL_SHIFT) + ticks;
    if (SELDOM((int64_t)*pending_at(cpu, site) < 0))
        move_pending(cpu, site);
}

ALWAYS_INLINE void count_miss(struct isa_thread *cpu, uint32_t site, enum miss_kind kind,
                              uint64_t ticks, enum source source, bool walked) {
    static const uint64_t units[] = {PACKED(I1MR, 1), PACKED(D1MR, 1), PACKED(D1MW, 1)};
    cpu->totals[PACKED_WORD_I1MR] += units[kind];
    if (SELDOM(walked))
        bank_of(cpu)->totals[EVENT_ITLB_MISSES + kind]++;
    if (source <= SOURCE_L2) {
        count_event(cpu, site, ticks, 0);
        return;
    }
    uint64_t missed_last_level = source == SOURCE_MEMORY;
    bank_of(cpu)->totals[EVENT_L2_FETCH_MISSES + kind]++;
    cpu->totals[PACKED_WORD_ILMR] += units[kind] * missed_last_level;
    count_event(cpu, site, ticks, missed_last_level);
}

/* The ticks to charge now. In a window, the core model has the say. */
static inline uint64_t untimed_ticks(struct sim_thread *self, struct outcome outcome) {
    if (!self->is_timed)
        return outcome.ticks;
    self->windows.outcome_ticks += outcome.ticks;
    return 0;
}

static inline void charge_miss(struct sim_thread *self, uint32_t site, struct outcome outcome,
                               enum miss_kind kind, uint64_t address) {
    if (!outcome.events || self->regions.variant)
        return;
    /* These are the events of all its lines together. */
    count_miss(&self->vm->cpu, site, kind, untimed_ticks(self, outcome),
               SOURCE_L2 + (outcome.events >> (EVENT_L2_FETCH_MISSES + kind) & 1) +
                   (outcome.events >> (EVENT_ILMR + kind) & 1),
               outcome.events >> (EVENT_ITLB_MISSES + kind) & 1);
    sampling_after_outcome(self, site, outcome, address);
}

static inline void charge_branch(struct sim_thread *self, uint32_t site, struct outcome outcome) {
    if (!outcome.events || self->regions.variant)
        return;
    TOTALS_ADD(self, BCM, HAS(outcome, BCM));
    TOTALS_ADD(self, BIM, HAS(outcome, BIM));
    count_event(&self->vm->cpu, site, untimed_ticks(self, outcome), false);
    sampling_after_outcome(self, site, outcome, 0);
}

static inline struct outcome touch(struct sim_thread *self, uint64_t address, unsigned size,
                                   uint32_t site) {
    return machine_access(&self->machine, address >> LINE_SHIFT, (address + size - 1) >> LINE_SHIFT,
                          site_writes(site), site);
}

/* From the first active lane to the last, given the address and the mask as noted. */
static struct outcome touch_lanes(struct sim_thread *self, const uint64_t noted[2], uint32_t lanes,
                                  uint32_t site) {
    unsigned lane_size = (uint8_t)lanes, count = (lanes >> 8) / lane_size;
    uint64_t mask = noted[1] & UINT64_MAX >> (64 - count);
    if (!mask)
        return (struct outcome){0};
    unsigned first = __builtin_ctzll(mask), end = 64 - __builtin_clzll(mask);
    return touch(self, noted[0] + first * lane_size, (end - first) * lane_size, site);
}

/* The hooks take much of a run's time. So each has the models inlined, with all that they call
 * left for the end, and leaves every unusual case to a function of its own. */
#define HOOK static __attribute__((flatten)) void

ALWAYS_INLINE bool is_unusual(const struct sim_thread *self) {
    return SELDOM(self->regions.variant | self->sampling.hears_outcomes);
}

OUT_OF_LINE void on_unusual_access(struct isa_thread *cpu, uint64_t first_entry, uint64_t last_line,
                                   uint32_t site) {
    struct sim_thread *self = sim_thread(cpu);
    if (site & SITE_MASKED) {
        site -= SITE_MASKED;
        charge_miss(self, site, touch_lanes(self, cpu->addresses, cpu->addresses[2], site),
                    MISS_READ + site_writes(site), cpu->addresses[0]);
        return;
    }
    bool straddles = last_line % L1_FILTER_SIZE != first_entry / sizeof(uint32_t);
    charge_miss(
        self, site,
        machine_access(&self->machine, last_line - straddles, last_line, site_writes(site), site),
        MISS_READ + site_writes(site), last_line << LINE_SHIFT);
}

HOOK on_access(struct isa_thread *cpu, uint64_t first_entry, uint64_t line, uint32_t site) {
    struct sim_thread *self = sim_thread(cpu);
    if (is_unusual(self) || SELDOM(site & SITE_MASKED) ||
        SELDOM(line % L1_FILTER_SIZE * sizeof(uint32_t) != first_entry)) {
        on_unusual_access(cpu, first_entry, line, site);
        return;
    }
    __builtin_prefetch(pending_at(cpu, site), 1);
    struct outcome outcome = machine_search(&self->machine, line, site_writes(site), site);
    if (outcome.source)
        count_miss(cpu, site, MISS_READ + site_writes(site), outcome.ticks, outcome.source,
                   outcome.flags & OUTCOME_PAGE_WALK);
}

OUT_OF_LINE void on_unusual_fetch(struct sim_thread *self, uint64_t line, uint32_t site) {
    simulate_fetch(self, line, site);
}

HOOK on_fetch(struct isa_thread *cpu, uint64_t unused, uint64_t line, uint32_t site) {
    struct sim_thread *self = sim_thread(cpu);
    (void)unused;
    if (is_unusual(self)) {
        on_unusual_fetch(self, line, site);
        return;
    }
    __builtin_prefetch(pending_at(cpu, site), 1);
    struct outcome outcome = machine_load_code(&self->machine, line);
    count_miss(cpu, site, MISS_FETCH, outcome.ticks, outcome.source,
               outcome.flags & OUTCOME_PAGE_WALK);
}

OUT_OF_LINE void on_unusual_mispredict(struct sim_thread *self, uint32_t site) {
    charge_branch(self, site, machine_surprise(&self->machine));
}

HOOK on_conditional(struct isa_thread *cpu, uint64_t key, uint64_t check, uint32_t site) {
    struct sim_thread *self = sim_thread(cpu);
    struct outcome outcome =
        machine_predict(&self->machine, key, (uint16_t)check, (uint32_t)check >> ISA_VERDICT_SHIFT);
    if (!outcome.events)
        return;
    if (is_unusual(self)) {
        on_unusual_mispredict(self, site);
        return;
    }
    cpu->totals[PACKED_WORD_BCM] += PACKED(BCM, 1);
    count_event(cpu, site, outcome.ticks, false);
}

static void on_indirect(struct isa_thread *cpu, uint64_t branch, uint64_t target, uint32_t site) {
    struct sim_thread *self = sim_thread(cpu);
    charge_branch(self, site, machine_indirect(&self->machine, branch, target));
}

void simulate_init(struct sim_thread *self) {
    struct isa_thread *cpu = &self->vm->cpu;
    if (!simulates())
        return;
    cpu->hooks.access = on_access;
    cpu->hooks.fetch = on_fetch;
    cpu->hooks.conditional = on_conditional;
    cpu->hooks.indirect = on_indirect;
    machine_init(&self->machine, &cpu->filters, sim.shared, &sim.settings->cpu);
    core_init(&self->core, &sim.settings->cpu);
}

void simulate_fetch(struct sim_thread *self, uint64_t line, uint32_t site) {
    struct outcome outcome = machine_fetch(&self->machine, line);
    charge_miss(self, site, outcome, MISS_FETCH, 0);
    if (self->is_timed && outcome.events && self->fetch_miss_count < LENGTH_OF(self->fetch_misses))
        self->fetch_misses[self->fetch_miss_count++] = outcome;
}

/* Returns false if the core model will not see it. */
static inline bool note_access(struct sim_thread *self, uint64_t address, unsigned size,
                               bool is_write, unsigned instruction, struct outcome outcome) {
    if (!self->is_timed || self->access_count == MAX_TIMED_ACCESSES)
        return false;
    self->accesses[self->access_count++] = (struct core_access){.address = address,
                                                                .outcome = outcome,
                                                                .size = size,
                                                                .instruction = instruction,
                                                                .is_write = is_write};
    return true;
}

OUT_OF_LINE struct outcome access_slowly(struct sim_thread *self, uint64_t address,
                                         const struct traced_access *access) {
    uint32_t site = access->site;
    struct outcome outcome = access->lane_size
                                 ? touch_lanes(self, &self->vm->cpu.addresses[access->slot],
                                               isa_lanes(access->size, access->lane_size), site)
                                 : touch(self, address, access->size, site);
    charge_miss(self, site, outcome, MISS_READ + site_writes(site), address);
    return outcome;
}

_Static_assert(MAX_TIMED_ACCESSES >= ISA_MAX_BLOCK * ISA_MAX_ACCESSES, "a block's own always fit");

void simulate_accesses(struct sim_thread *self, const struct traced_access *access,
                       const struct traced_access *end) {
    const struct isa_thread *cpu = &self->vm->cpu;
    struct core_access *noted = &self->accesses[self->access_count];
    self->access_count += end - access;
    for (; access < end; access++, noted++) {
        uint64_t address = cpu->addresses[access->slot], line = address >> LINE_SHIFT;
        bool is_quiet = access->is_covered | (l1_is_filtered(&cpu->filters.data, line) &
                                              ((address + access->size - 1) >> LINE_SHIFT == line));
        *noted = (struct core_access){.address = address,
                                      .size = access->size,
                                      .instruction = access->instruction,
                                      .is_write = site_writes(access->site)};
        if (!is_quiet)
            noted->outcome = access_slowly(self, address, access);
    }
}

static struct cell_row last_row_of(const struct vm_block *block) {
    const struct record_block *entry = &sim.record->blocks[block->id];
    return cell_row(
        sim.model,
        sim.record->instructions[entry->first_instruction + (block->id ? block->count - 1 : 0)]);
}

/* Goes through a run of elements a line at a time, adding to the amounts. */
static void touch_run(struct sim_thread *self, const struct vm_block *block,
                      const struct isa_run_of_accesses *run, uint64_t *amounts) {
    bool is_write = run->element.writes;
    struct cell_row row = last_row_of(block);
    uint32_t site =
        make_site(block_notes[block->id].last_row, is_write ? row.writes : row.reads, is_write);
    uint64_t end = run->address + run->count * run->element.size, misses = 0, last_misses = 0,
             ticks = 0;
    for (uint64_t address = run->address, next; address < end; address = next) {
        next = lesser((address | ((1 << LINE_SHIFT) - 1)) + 1, end);
        struct outcome outcome = touch(self, address, next - address, site);
        misses += outcome.events != 0;
        last_misses += HAS(outcome, DLMR) | HAS(outcome, DLMW);
        count_thread_events(self, outcome, MISS_READ + is_write);
        if (!note_access(self, address, next - address, is_write, block->count - 1, outcome))
            ticks += outcome.ticks;
        else
            self->windows.outcome_ticks += outcome.ticks;
        outcome.ticks = 0; /* they are charged together, later */
        sampling_after_outcome(self, site, outcome, address);
    }
    uint64_t *cells = self->bank->cells;
    cells[site_cell(site)] += misses;
    cells[site_cell(site) + 1] += last_misses;
    cells[site_row(site)] += ticks;
    amounts[is_write ? EVENT_D1MW : EVENT_D1MR] += misses;
    amounts[is_write ? EVENT_DLMW : EVENT_DLMR] += last_misses;
    amounts[EVENT_CYCLES] += ticks;
}

void simulate_string(struct sim_thread *self, const struct vm_block *block) {
    struct isa_run_of_accesses runs[ISA_MAX_ACCESSES];
    uint64_t amounts[PROFILE_EVENT_COUNT] = {0};
    uint64_t *elements =
        &self->bank->cells[block_notes[block->id].last_row + last_row_of(block).elements];
    unsigned count = isa_string_accesses(&self->vm->cpu, block->last, runs);
    for (const struct isa_run_of_accesses *run = runs; run < runs + count; run++) {
        elements[run->element.writes] += run->count;
        amounts[run->element.writes ? EVENT_DW : EVENT_DR] += run->count;
        if (simulates())
            touch_run(self, block, run, amounts);
    }
    totals_add_many(self, amounts);
}

/* It is one access, and so one miss at most, but each lane brings in its line and takes its time.
 */
void simulate_gather(struct sim_thread *self, const struct vm_block *block) {
    uint64_t addresses[ISA_MAX_LANES];
    struct isa_access element = block->last->accesses[0];
    struct cell_row row = last_row_of(block);
    uint32_t site = make_site(block_notes[block->id].last_row,
                              element.reads ? row.reads : row.writes, !element.reads);
    struct outcome together = {0};
    unsigned count = isa_gather_accesses(&self->vm->cpu, block->last, addresses);
    for (unsigned lane = 0; lane < count; lane++) {
        struct outcome outcome = touch(self, addresses[lane], element.size, site);
        together.events |= outcome.events;
        charge_ticks(self, site, outcome.ticks);
        note_access(self, addresses[lane], element.size, !element.reads, block->count - 1, outcome);
    }
    charge_miss(self, site, together, MISS_READ + !element.reads, count ? addresses[0] : 0);
}

struct branch_result simulate_branch(struct sim_thread *self, const struct vm_transfer *transfer) {
    struct outcome outcome = {0};
    bool went_both_ways = false;
    if (transfer->ending == ISA_END_BRANCH) {
        uint8_t *directions = &block_notes[transfer->from].directions, before = *directions;
        if (!(before & 1 << transfer->taken))
            before = __atomic_fetch_or(directions, 1 << transfer->taken, __ATOMIC_RELAXED);
        went_both_ways = before == 1 << !transfer->taken;
        if (went_both_ways)
            outcome = machine_surprise(&self->machine);
        else if (before == BOTH_DIRECTIONS)
            outcome = machine_conditional(&self->machine, transfer->branch, transfer->taken);
    } else if (vm_is_indirect(transfer->ending)) {
        outcome = machine_indirect(&self->machine, transfer->branch, transfer->target);
    }
    charge_branch(self, branch_site(transfer->from), outcome);
    struct filters *filters = &self->vm->cpu.filters;
    if (extends_history(transfer))
        filters->history = history_after(filters->history, transfer->branch, transfer->target);
    return (struct branch_result){outcome.events != 0, went_both_ways};
}
