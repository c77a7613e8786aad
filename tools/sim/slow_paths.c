/* What generated code calls when an inline check fails, on the probe stack.
 *
 * These take much of a run's time. So each has the models inlined, with all that it calls left for
 * the end, and leaves every unusual case to a function of its own. */
#include "tools/sim/outcomes.h"
#include "tools/sim/simulate.h"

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

HOOK on_mispredict(struct isa_thread *cpu, uint64_t first, uint64_t second, uint32_t site) {
    struct sim_thread *self = sim_thread(cpu);
    (void)first, (void)second;
    if (is_unusual(self)) {
        on_unusual_mispredict(self, site);
        return;
    }
    cpu->totals[PACKED_WORD_BCM] += PACKED(BCM, 1);
    count_event(cpu, site, self->machine.mispredict_ticks, false);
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
    cpu->hooks.mispredict = on_mispredict;
    cpu->hooks.indirect = on_indirect;
    machine_init(&self->machine, &cpu->filters, sim.shared, &sim.settings->cpu);
    core_init(&self->core, &sim.settings->cpu);
}
