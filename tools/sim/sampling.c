/* Generated code knows its totals only roughly, at its polls. So a thread runs fast until a sample
 * is near, and traced from there on: after each traced block it is plain arithmetic to find the
 * instruction. Misses and mispredicts need none of that, since their slow paths know the place.
 *
 * Runs in the dispatcher, apart from sampling_hear. */
#include "tools/sim/sampling.h"

#include "tools/sim/blocks.h"
#include "tools/sim/sample_ring.h"
#include "tools/sim/totals.h"

#define BIT(event) (UINT64_C(1) << EVENT_##event)
#define TOTAL_EVENTS (BIT(IR) | BIT(DR) | BIT(DW) | BIT(BC) | BIT(BI))
#define DATA_EVENTS                                                                            \
    (BIT(DR) | BIT(DW) | BIT(D1MR) | BIT(D1MW) | BIT(DLMR) | BIT(DLMW) | BIT(L2_READ_MISSES) | \
     BIT(L2_WRITE_MISSES) | BIT(DTLB_READ_MISSES) | BIT(DTLB_WRITE_MISSES))

enum {
    /* The most that a total can rise between polls: a page of the shortest instructions, and the
     * blocks at both ends. Every indirect branch polls. */
    OVERSHOOT = ISA_PAGE_SIZE + 4 * ISA_MAX_BLOCK,
    INDIRECT_OVERSHOOT = 4,
    /* No such bound helps with cycles. A rare overshoot moves a sample to the next poll. */
    NEAR_TICKS = 1024 * TICKS_PER_CYCLE,
};

static uint64_t ticks_now(const struct sim_thread *self) {
    const struct record_bank *bank = self->bank;
    return bank->totals[EVENT_CYCLES] +
           ((self->vm->cpu.totals[PACKED_WORD_CYCLES] - bank->epoch_start[PACKED_WORD_CYCLES]) >>
            PACKED_SHIFT_CYCLES);
}

/* Of the events in the first packed word, whose fields are in the order of enum budget. */
static uint64_t budget_now(const struct sim_thread *self, enum budget budget) {
    static const uint8_t events[BUDGET_COUNT] = {EVENT_IR, EVENT_DR, EVENT_DW, EVENT_BC};
    const struct record_bank *bank = self->bank;
    return bank->totals[events[budget]] +
           (uint16_t)((self->vm->cpu.totals[0] - bank->epoch_start[0]) >> budget * FIELD_BITS);
}

/* What a frequency is measured against. */
static uint64_t clock_now(const struct sim_thread *self) {
    return simulates() ? ticks_now(self) / TICKS_PER_CYCLE : budget_now(self, BUDGET_IR);
}

static uint64_t position_of(const struct sim_thread *self, const struct sampler *sampler) {
    uint64_t events = sampler->order.events, totals[RUNNING_EVENT_COUNT];
    if (sampler->kind != SAMPLER_TOTAL)
        return sampler->kind == SAMPLER_CYCLES ? ticks_now(self) : sampler->counted;
    if (events & BIT(BI)) {
        totals_now(self, totals);
        return totals[EVENT_BI];
    }
    return (events & BIT(IR) ? budget_now(self, BUDGET_IR) : 0) +
           (events & BIT(DR) ? budget_now(self, BUDGET_DR) : 0) +
           (events & BIT(DW) ? budget_now(self, BUDGET_DW) : 0) +
           (events & BIT(BC) ? budget_now(self, BUDGET_BC) : 0);
}

static uint64_t span_of(const struct sampler *sampler) {
    return sampler->kind == SAMPLER_CYCLES
               ? lesser(sampler->period, INT64_MAX / TICKS_PER_CYCLE) * TICKS_PER_CYCLE
               : sampler->period;
}

static uint32_t random_number(struct thread_sampling *sampling) {
    sampling->random = sampling->random * UINT64_C(6364136223846793005) + 1;
    return (uint32_t)(sampling->random >> 32);
}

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
    sampling->planned_ticks = ticks_now(self);
}

#define EACH_RUNNING(sampler, self)                                                   \
    for (struct sampler * (sampler) = (self)->sampling.samplers;                      \
         (sampler) < (self)->sampling.samplers + (self)->sampling.count; (sampler)++) \
        if ((sampler)->order.period)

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
            stop_within(self, budget, share - lesser(share, OVERSHOOT));
    return share <= OVERSHOOT;
}

/* Goes half of the way, at the speed of the last stretch but no more than two instructions a cycle.
 */
static bool approach_cycles(struct sim_thread *self, uint64_t left) {
    const struct thread_sampling *sampling = &self->sampling;
    uint64_t instructions = budget_now(self, BUDGET_IR) - sampling->planned_instructions;
    uint64_t ticks_each = (ticks_now(self) - sampling->planned_ticks) / greater(instructions, 1);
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
    sampling->planned_ticks = ticks_now(self);
    if (!sampling->is_near)
        totals_end_epoch(self);
    return sampling->is_near;
}

/* Taking a sample */

/* Follows the pace, by steps that a burst of events cannot make wild. The jitter keeps a period
 * from falling in step with a loop. */
static uint64_t adapted_period(struct sim_thread *self, struct sampler *sampler) {
    uint64_t now = clock_now(self), period = lesser(sampler->period, INT32_MAX);
    uint64_t pace = lesser(sampler->order.pace, UINT64_C(1) << 33);
    uint64_t ideal =
        sampler->kind == SAMPLER_CYCLES ? pace : period * pace / greater(now - sampler->began, 1);
    sampler->began = now;
    sampler->sampled += sampler->period;
    uint64_t longest =
        greater(sampler->sampled / greater(sampler->order.ramp, 1), sampler->order.period);
    period = lesser(greater(lesser(ideal, 2 * period), period / 2), longest);
    return greater(period - period / 16 + random_number(&self->sampling) % (period / 8 + 1), 1);
}

/* Returns the period that has ended. */
static uint64_t start_next_period(struct sim_thread *self, struct sampler *sampler) {
    uint64_t ended = sampler->period;
    if (sampler->order.pace)
        sampler->period = adapted_period(self, sampler);
    sampler->deadline += span_of(sampler);
    self->sampling.is_planned &= sampler->kind != SAMPLER_TOTAL && sampler->kind != SAMPLER_CYCLES;
    return ended;
}

static void emit(struct sim_thread *self, struct sampler *sampler, uint64_t period,
                 struct sample_place place, struct record_access access) {
    if (!sample_ring_put(self, &sampler->order, period, place, &access)) {
        self->sampling.count = 0;
        self->sampling.is_on = self->sampling.hears_outcomes = self->sampling.is_planned = false;
    }
}

static struct record_access describe_access(uint64_t address, bool is_write,
                                            const struct outcome *outcome) {
    struct record_access access = {.address = address,
                                   .flags = is_write ? RECORD_ACCESS_WRITE : RECORD_ACCESS_READ};
    if (outcome) {
        access.cache_level = outcome->source;
        access.flags |= RECORD_ACCESS_TRACED |
                        (outcome->flags & OUTCOME_TLB_MISS ? RECORD_ACCESS_TLB_MISS : 0) |
                        (outcome->flags & OUTCOME_PAGE_WALK ? RECORD_ACCESS_PAGE_WALK : 0);
    }
    return access;
}

static struct record_access describe_timed(const struct core_access *timed, bool is_write) {
    struct record_access access = describe_access(timed->address, is_write, &timed->outcome);
    if (!is_write) {
        access.latency = timed->weight;
        access.instruction_latency = (uint16_t)lesser(timed->latency, UINT16_MAX);
        access.flags |= timed->was_in_flight ? RECORD_ACCESS_IN_FLIGHT : 0;
    }
    return access;
}

/* Slow paths */

/* As in profiles, a PLT stub is charged to the branch before it. */
static struct sample_place place_of_site(uint32_t site) {
    const struct record *record = sim.record;
    uint32_t low = 0, high = record->header.block_count;
    while (high - low > 1) {
        uint32_t middle = (low + high) / 2, owner = middle;
        while (record->blocks[owner].is_prefix)
            owner--;
        *(record->blocks[owner].first_cell <= site_row(site) ? &low : &high) = middle;
    }
    while (record->blocks[low].is_prefix)
        low--;
    const struct record_block *block = &record->blocks[low];
    const struct record_instruction *instructions = &record->instructions[block->first_instruction];
    uint64_t address = block->address;
    for (uint32_t i = 1, row = block->first_cell + 1; i < block->instruction_count; i++) {
        row += cell_row(sim.model, instructions[i - 1]).size;
        if (row > site_row(site) || instructions[i].flags & RECORD_IN_STUB)
            break;
        address += instructions[i - 1].length;
    }
    return (struct sample_place){address, 0, block->module};
}

/* A period that ended before the penalty began belongs to the block, whose end will sample it. */
static void hear_penalty(struct sim_thread *self, struct sampler *sampler, uint32_t site,
                         uint64_t ticks) {
    uint64_t now = ticks_now(self);
    while (sampler->deadline <= now) {
        bool is_penalty = sampler->deadline + ticks > now;
        uint64_t period = start_next_period(self, sampler);
        if (is_penalty)
            emit(self, sampler, period, place_of_site(site), (struct record_access){0});
        else
            sampler->owed += period;
    }
    if (!self->sampling.is_near && sampler->deadline - now <= NEAR_TICKS)
        self->sampling.is_planned = false;
    if (!self->sampling.is_planned)
        self->bank->guard = UINT64_MAX; /* the next poll leaves generated code */
}

static unsigned count_bits(uint64_t bits) {
    unsigned count = 0;
    for (; bits; bits &= bits - 1)
        count++;
    return count;
}

void sampling_hear(struct sim_thread *self, uint32_t site, struct outcome outcome,
                   uint64_t address) {
    EACH_RUNNING (sampler, self) {
        if (sampler->kind == SAMPLER_CYCLES && outcome.ticks && !self->is_timed)
            hear_penalty(self, sampler, site, outcome.ticks);
        if (sampler->kind != SAMPLER_OUTCOME)
            continue;
        sampler->counted += count_bits(outcome.events & sampler->order.events);
        while (sampler->deadline <= sampler->counted)
            emit(self, sampler, start_next_period(self, sampler), place_of_site(site),
                 address ? describe_access(address, site_writes(site), &outcome)
                         : (struct record_access){0});
    }
}

/* Blocks */

struct scan {
    struct sim_thread *self;
    const struct vm_block *block;
    const struct record_instruction *instructions;
    unsigned retired;
    struct isa_run_of_accesses runs[ISA_MAX_ACCESSES]; /* of a string instruction at the end */
    unsigned run_count;
};

static struct sample_place place_in_block(const struct vm_block *block, unsigned index) {
    bool in_stub = index + block->stub_count >= block->count;
    return (struct sample_place){vm_instruction_address(block, index),
                                 in_stub ? block->address + block->last_offset : 0, block->module};
}

static uint64_t access_count(const struct scan *scan, unsigned index, bool is_write) {
    struct record_instruction instruction = scan->instructions[index];
    uint64_t count = is_write ? instruction.writes : instruction.reads;
    for (unsigned run = 0; instruction.flags & RECORD_VARIABLE && run < scan->run_count; run++)
        count += scan->runs[run].element.writes == is_write ? scan->runs[run].count : 0;
    return count;
}

static uint64_t events_of(const struct scan *scan, unsigned index, uint64_t events) {
    struct record_instruction instruction = scan->instructions[index];
    static const uint64_t by_unit[] = {[RECORD_UNIT_INTEGER] = BIT(INTEGER),
                                       [RECORD_UNIT_SCALAR] = BIT(SCALAR_FLOAT),
                                       [RECORD_UNIT_VECTOR] = BIT(VECTOR)};
    uint64_t once = BIT(IR) | by_unit[instruction.unit] |
                    (instruction.flags & RECORD_CONDITIONAL ? BIT(BC) : 0) |
                    (instruction.flags & RECORD_INDIRECT ? BIT(BI) : 0) |
                    (instruction.flags & RECORD_BRANCH ? BIT(BRANCHES) : 0) |
                    (instruction.flags & RECORD_ATOMIC ? BIT(ATOMICS) : 0);
    return count_bits(events & once) + (events & BIT(FLOPS) ? instruction.flops : 0) +
           (events & BIT(DR) ? access_count(scan, index, false) : 0) +
           (events & BIT(DW) ? access_count(scan, index, true) : 0);
}

/* The address of an instruction's nth read or write, or 0. A read and write of one place is listed
 * once, as a read. */
static uint64_t address_of(const struct scan *scan, unsigned index, bool is_write, uint64_t nth) {
    for (unsigned run = 0;
         scan->instructions[index].flags & RECORD_VARIABLE && run < scan->run_count; run++) {
        const struct isa_run_of_accesses *elements = &scan->runs[run];
        if (elements->element.writes != is_write)
            continue;
        if (nth < elements->count)
            return elements->address + nth * elements->element.size;
        nth -= elements->count;
    }
    const struct traced_block *traced =
        scan->block->traced && !sim.has_valgrind_models ? scan->block->tool_data : NULL;
    uint64_t address = 0;
    for (unsigned i = 0; traced && i < traced->access_count; i++) {
        const struct traced_access *access = &traced->accesses[i];
        if (access->instruction != index)
            continue;
        address = scan->self->vm->cpu.addresses[access->slot];
        if (site_writes(access->site) == is_write && nth-- == 0)
            break;
    }
    return address;
}

/* The access that is an instruction's nth event. Its reads come first. */
static struct record_access access_of(const struct scan *scan, unsigned index, uint64_t events,
                                      uint64_t nth) {
    if (!(events & (BIT(DR) | BIT(DW))))
        return (struct record_access){0};
    const struct sim_thread *self = scan->self;
    uint64_t reads = events & BIT(DR) ? access_count(scan, index, false) : 0;
    bool is_write = nth >= reads;
    uint64_t address = address_of(scan, index, is_write, is_write ? nth - reads : nth);
    struct record_access access = describe_access(address, is_write, NULL);
    for (unsigned i = 0; self->is_timed && i < self->access_count; i++) {
        const struct core_access *timed = &self->accesses[i];
        /* A gather's lanes have no listed address, and its first stands for all. */
        if (timed->instruction == index && (!address || address - timed->address < timed->size)) {
            access = describe_timed(timed, is_write);
            access.address = address ? address : timed->address;
            break;
        }
    }
    access.flags |= scan->instructions[index].flags & RECORD_ATOMIC ? RECORD_ACCESS_LOCKED : 0;
    return access;
}

static void scan_counted(const struct scan *scan, struct sampler *sampler) {
    struct sim_thread *self = scan->self;
    uint64_t events = sampler->order.events, in_block = 0;
    if (sampler->kind == SAMPLER_TOTAL && position_of(self, sampler) < sampler->deadline)
        return;
    unsigned counted = sampler->kind == SAMPLER_TOTAL ? scan->block->count : scan->retired;
    for (unsigned i = 0; i < counted; i++)
        in_block += events_of(scan, i, events);
    sampler->counted += in_block;
    uint64_t end = position_of(self, sampler), position = end - in_block;
    for (unsigned i = 0; i < scan->retired && sampler->deadline <= end; i++) {
        uint64_t count = events_of(scan, i, events);
        while (count && sampler->deadline <= position + count) {
            uint64_t nth = greater(sampler->deadline, position + 1) - position - 1;
            emit(self, sampler, start_next_period(self, sampler), place_in_block(scan->block, i),
                 access_of(scan, i, events, nth));
        }
        position += count;
    }
}

/* The instruction that was being charged this many ticks before the block's end. */
static unsigned instruction_at(const struct scan *scan, uint64_t ticks) {
    struct sim_thread *self = scan->self;
    unsigned index = scan->block->count - 1;
    if (!self->is_timed && scan->run_count && ticks >= (uint64_t)block_ticks(self, scan->block->id))
        return index;
    if (!self->is_timed)
        return random_number(&self->sampling) % scan->block->count;
    while (index && ticks >= self->ticks[index])
        ticks -= self->ticks[index--];
    return index;
}

static void scan_cycles(const struct scan *scan, struct sampler *sampler) {
    struct sim_thread *self = scan->self;
    while (sampler->owed) {
        uint64_t period =
            sampler->order.pace ? sampler->owed : lesser(sampler->owed, sampler->period);
        sampler->owed -= period;
        emit(self, sampler, period, place_in_block(scan->block, instruction_at(scan, 0)),
             (struct record_access){0});
    }
    for (uint64_t now = ticks_now(self); sampler->deadline <= now;) {
        unsigned index = instruction_at(scan, now - sampler->deadline);
        emit(self, sampler, start_next_period(self, sampler), place_in_block(scan->block, index),
             (struct record_access){0});
    }
}

static void scan_timed(const struct scan *scan, struct sampler *sampler) {
    struct sim_thread *self = scan->self;
    for (unsigned i = 0; self->is_timed && i < self->access_count; i++) {
        const struct core_access *timed = &self->accesses[i];
        uint64_t events = timed->outcome.events | (timed->is_write ? BIT(DW) : BIT(DR));
        if (!timed->size || (!timed->is_write && timed->weight < sampler->order.least_latency))
            continue;
        sampler->counted += count_bits(events & sampler->order.events);
        while (sampler->deadline <= sampler->counted)
            emit(self, sampler, start_next_period(self, sampler),
                 place_in_block(scan->block, timed->instruction),
                 describe_timed(timed, timed->is_write));
    }
}

void sampling_scan_block(struct sim_thread *self, const struct vm_block *block, unsigned retired) {
    if (!block->id)
        return; /* the record had no room to describe it */
    struct scan scan;
    scan.self = self;
    scan.block = block;
    scan.retired = retired;
    scan.instructions = &sim.record->instructions[sim.record->blocks[block->id].first_instruction];
    scan.run_count = block->ending == ISA_END_STRING
                         ? isa_string_accesses(&self->vm->cpu, block->last, scan.runs)
                         : 0;
    EACH_RUNNING (sampler, self) {
        if (sampler->kind == SAMPLER_TOTAL || sampler->kind == SAMPLER_MIX)
            scan_counted(&scan, sampler);
        else if (sampler->kind == SAMPLER_CYCLES)
            scan_cycles(&scan, sampler);
        else if (sampler->kind == SAMPLER_TIMED)
            scan_timed(&scan, sampler);
    }
}
