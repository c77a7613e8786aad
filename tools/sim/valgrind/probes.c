/* Runs Valgrind's models from generated code: turns a block's steps into probes, and counts the
 * events that their slow paths find. The hooks run on the probe stack. They take no samples, since
 * a thread that is being sampled runs traced. */
#include "tools/sim/outcomes.h"
#include "tools/sim/regions/regions.h"
#include "tools/sim/valgrind/engine.h"
#include "tools/sim/valgrind/steps.h"

#define HOOK static __attribute__((flatten)) void

static struct plain_probe probes[MOST_STEPS + 1]; /* of the block that is being translated */

/* Returns false if only the traced engine can do the step. */
static bool plan_probe(struct plain_probe *probe, const struct step *step,
                       const struct isa_block *decoded, bool counts) {
    bool writes = step->kind == STEP_WRITE;
    *probe = (struct plain_probe){.instruction = step->instruction, .size = step->size, .parts = 1};
    if (step->kind == STEP_RETRY) {
        probe->kind = PLAIN_RETRY;
        probe->site = make_site(step->row, step->columns.mispredicts, false);
        return true;
    }
    probe->site = make_site(step->row, miss_column(step, step->kind), writes);
    probe->kind = step->kind == STEP_FETCH ? PLAIN_FETCH : PLAIN_ACCESS;
    if (step->slot == VALGRIND_SCRATCH_SLOT) { /* it lies below where the block leaves the stack */
        probe->slot = VALGRIND_SCRATCH_SLOT;
        probe->stack_offset = -VALGRIND_SCRATCH_DEPTH;
        return isa_add_stack_steps(decoded, step->instruction, &probe->stack_offset);
    }
    probe->slot = step->slot % ISA_MAX_ACCESSES;
    if (step->count <= 1)
        return true;
    probe->parts = step->count;
    if (counts) {
        probe->counter = offsetof(struct record_bank, cells) +
                         (step->row + step->columns.elements + writes) * sizeof(uint64_t);
        probe->increment = writes ? PACKED(DW, step->count) : PACKED(DR, step->count);
    }
    return step->stride == step->size && step->count * step->size <= valgrind_largest_access();
}

/* An edge knows whether it stays within a line, and then needs no fetch. So a block leaves its
 * first fetch to the edge, unless that takes two lines or they are shorter than the vm supposes. */
static bool edge_fetches(uint64_t address, unsigned size) {
    const struct stamped_cache *cache = &valgrind_shapes()->code;
    return !sim.settings->ignores_valgrind_caches && cache->line_shift >= LINE_SHIFT &&
           stamped_line_of(cache, address) == stamped_line_of(cache, address + size - 1);
}

static uint8_t first_length(const struct vm_block *block) {
    return sim.record->instructions[sim.record->blocks[block->id].first_instruction].length;
}

/* An access of several parts is always needed, since its probe also counts them. */
static bool is_needed(const struct step *step) {
    if (step->kind == STEP_RETRY)
        return !sim.settings->ignores_valgrind_predictors;
    if (step->kind == STEP_FETCH && !step->instruction && edge_fetches(step->address, step->size))
        return false;
    return !sim.settings->ignores_valgrind_caches || step->count > 1;
}

bool valgrind_plan_probes(const struct step *steps, unsigned count, const struct isa_block *decoded,
                          struct isa_block_plan *plan) {
    struct plain_probe *probe = probes;
    for (const struct step *step = steps; step < steps + count; step++)
        if (is_needed(step) && !plan_probe(probe++, step, decoded, plan->counts))
            return false;
    probe->instruction = ISA_MAX_BLOCK;
    plan->plain_models = valgrind_shapes();
    plan->plain_probes = probes;
    return true;
}

/* The unit is one miss of this kind, in either level's word of the totals. Much of the time here
 * goes in waiting for the host's caches, so what a miss will need is prefetched first. */
ALWAYS_INLINE void use_cache(struct isa_thread *cpu, unsigned level, uint64_t address,
                             unsigned size, uint32_t site, uint64_t unit) {
    struct plain_view *view = &cpu->filters.plain;
    struct stamped_cache *cache = level == VALGRIND_I1 ? &view->models->code : &view->models->data;
    __builtin_prefetch(
        valgrind_last_level.sets + plain_set_offset(&valgrind_last_level, address + size - 1), 1);
    __builtin_prefetch(pending_at(cpu, site), 1);
    if (SELDOM(plain_models_are_shared(view->models))
            ? !sharing_misses_first_level(sim_thread(cpu), level, address, size)
            : !stamped_cache_misses(cache, &view->clock, address, size))
        return;
    uint64_t missed_last_level = plain_cache_misses(&valgrind_last_level, address, size);
    if (sim_thread(cpu)->regions.variant)
        return;
    cpu->totals[PACKED_WORD_I1MR] += unit;
    cpu->totals[PACKED_WORD_ILMR] += unit * missed_last_level;
    count_event(cpu, site, FIRST_MISS_TICKS + LAST_MISS_TICKS * missed_last_level,
                missed_last_level);
}

static inline void after_mispredict(struct isa_thread *cpu, uint32_t site, unsigned word,
                                    uint64_t unit) {
    if (sim_thread(cpu)->regions.variant)
        return;
    cpu->totals[word] += unit;
    count_event(cpu, site, MISPREDICT_TICKS, false);
}

HOOK on_fetch(struct isa_thread *cpu, uint64_t address, uint64_t size, uint32_t site) {
    use_cache(cpu, VALGRIND_I1, address, size, site, PACKED(I1MR, 1));
}

OUT_OF_LINE void access_part(struct isa_thread *cpu, uint64_t address, uint8_t size,
                             uint32_t site) {
    use_cache(cpu, VALGRIND_D1, address, size, site,
              site_writes(site) ? PACKED(D1MW, 1) : PACKED(D1MR, 1));
}

OUT_OF_LINE void access_parts(struct isa_thread *cpu, uint64_t address, uint64_t sizes,
                              uint32_t site) {
    uint8_t size = sizes >> PLAIN_PART_SHIFT, span = (uint8_t)sizes;
    for (unsigned offset = 0; offset < span; offset += size)
        access_part(cpu, address + offset, size, site);
}

static void on_access(struct isa_thread *cpu, uint64_t address, uint64_t sizes, uint32_t site) {
    __builtin_prefetch((const void *)address); /* the guest is about to use it */
    if (sizes >> PLAIN_PART_SHIFT == (uint8_t)sizes)
        access_part(cpu, address, (uint8_t)sizes, site);
    else
        access_parts(cpu, address, sizes, site);
}

HOOK on_mispredict(struct isa_thread *cpu, uint64_t first, uint64_t second, uint32_t site) {
    (void)first, (void)second;
    after_mispredict(cpu, site, PACKED_WORD_BCM, PACKED(BCM, 1));
}

HOOK on_indirect(struct isa_thread *cpu, uint64_t branch, uint64_t target, uint32_t site) {
    if (plain_mispredicts_target(cpu->filters.plain.models, models_place_of(branch), target))
        after_mispredict(cpu, site, PACKED_WORD_BIM, PACKED(BIM, 1));
}

void valgrind_thread_init(struct isa_thread *cpu) {
    cpu->hooks.access = on_access;
    cpu->hooks.fetch = on_fetch;
    cpu->hooks.mispredict = on_mispredict;
    cpu->hooks.indirect = on_indirect;
    cpu->filters.plain = (struct plain_view){0};
    sim_thread(cpu)->sharing = (struct thread_sharing){0};
}

void valgrind_enter_code(struct isa_thread *cpu, const struct vm_block *block) {
    sharing_enter_code(sim_thread(cpu));
    if (!block->traced && has_probes(variant_of(block)) &&
        edge_fetches(block->address, first_length(block)))
        on_fetch(cpu, block->address, first_length(block), first_fetch_site(block->id));
}

void valgrind_plan_edge(const struct vm_transfer *transfer, const struct vm_block *to,
                        struct vm_edge_plan *plan) {
    plan->first_length = first_length(to);
    plan->fetches = edge_fetches(to->address, plan->first_length);
    plan->fetch_site = first_fetch_site(to->id);
    plan->plain_models = valgrind_shapes();
    if (sim.settings->ignores_valgrind_predictors)
        return;
    if (transfer->ending == ISA_END_BRANCH)
        plan->prediction = ISA_PREDICT_PLAIN_DIRECTION;
    else if (transfer->is_indirect_branch)
        plan->prediction = ISA_PREDICT_PLAIN_TARGET;
    plan->extends_history = plan->prediction && transfer->taken;
    plan->branch_site = branch_site(transfer->from);
}

void valgrind_predict(struct isa_thread *cpu, const struct vm_transfer *transfer) {
    uint32_t site = branch_site(transfer->from);
    if (transfer->ending == ISA_END_BRANCH) {
        if (plain_mispredicts_direction(cpu->filters.plain.models,
                                        models_place_of(transfer->branch), transfer->taken))
            on_mispredict(cpu, 0, 0, site);
    } else if (transfer->is_indirect_branch) {
        on_indirect(cpu, transfer->branch, transfer->target, site);
    }
}
