/* Enters each translated block in the record, and plans its probes and those of its edges.
 *
 * A block of the record is identified by its address and the descriptions of its instructions, and
 * not by its translation. So its counters survive a flush of the code cache and are shared by all
 * variants, and a JIT that keeps putting similar code at one address adds no entries.
 *
 * Runs under the vm's lock, except for tool_cut_block. */
#include "tools/sim/blocks.h"

#include "tools/sim/bursts/bursts.h"
#include "tools/sim/calls/arcs.h"
#include "tools/sim/calls/jumps.h"
#include "tools/sim/data/data.h"
#include "tools/sim/kernel/kernel.h"
#include "tools/sim/python/python.h"
#include "tools/sim/regions/regions.h"
#include "tools/sim/totals.h"
#include "tools/sim/valgrind/engine.h"

/* When the record is full, further blocks all count into block 0 and its spare cells, which are
 * never reported. */
enum { BUCKET_BITS = 19, SPARE_CELLS = 16 * ISA_MAX_BLOCK };

struct block_notes block_notes[RECORD_MAX_BLOCKS];
static uint32_t buckets[1 << BUCKET_BITS], next_in_bucket[RECORD_MAX_BLOCKS];

_Static_assert((int)ISA_UNIT_VECTOR == (int)RECORD_UNIT_VECTOR &&
                   (int)ISA_UNIT_SCALAR == (int)RECORD_UNIT_SCALAR,
               "units");

_Static_assert(RECORD_MAX_CELLS <= SITE_MASKED >> SITE_CELL_SHIFT, "a cell must fit in a site");

void blocks_init(void) {
    sim.record->header.block_count = 1;
    sim.record->header.cell_count = SPARE_CELLS;
}

static uint32_t *bucket_of(uint64_t address) {
    return &buckets[vm_address_slot(address, BUCKET_BITS)];
}

static uint8_t flags_of(const struct isa_traits *traits) {
    static const uint8_t by_ending[] = {
        [ISA_END_JUMP] = RECORD_BRANCH,
        [ISA_END_BRANCH] = RECORD_BRANCH | RECORD_CONDITIONAL,
        [ISA_END_CALL] = RECORD_BRANCH,
        [ISA_END_INDIRECT_JUMP] = RECORD_BRANCH | RECORD_INDIRECT,
        [ISA_END_INDIRECT_CALL] = RECORD_BRANCH | RECORD_INDIRECT,
        [ISA_END_RETURN] = RECORD_BRANCH,
        [ISA_END_STRING] = RECORD_VARIABLE,
        [ISA_END_GATHER] = 0,
    };
    return by_ending[traits->ending] | (traits->atomic ? RECORD_ATOMIC : 0);
}

static uint64_t last_line_of(const struct isa_instruction *instruction) {
    return (instruction->address + instruction->traits->length - 1) >> LINE_SHIFT;
}

/* Returns what one execution adds to the first word of the totals. */
static uint64_t describe(const struct isa_block *decoded, struct record_instruction *described) {
    uint64_t line = UINT64_MAX,
             increment = PACKED(IR, decoded->count) + PACKED(BC, decoded->ending == ISA_END_BRANCH);
    for (unsigned i = 0; i < decoded->count; i++) {
        const struct isa_traits *traits = decoded->instructions[i].traits;
        unsigned reads = 0, writes = 0;
        for (unsigned access = 0; access < traits->access_count; access++) {
            reads += traits->accesses[access].reads;
            writes += traits->accesses[access].writes;
        }
        uint64_t last_line = last_line_of(&decoded->instructions[i]);
        described[i] = (struct record_instruction){
            .length = traits->length,
            .flags = flags_of(traits) | (last_line != line ? RECORD_ENTERS_LINE : 0) |
                     (i >= decoded->count - decoded->stub_count ? RECORD_IN_STUB : 0),
            .reads = reads,
            .writes = writes,
            .unit = traits->unit,
            .flops = traits->flops};
        increment += PACKED(DR, reads) + PACKED(DW, writes);
        line = last_line;
    }
    RUNTIME_CHECK(!(increment & ISA_FIELD_GUARDS));
    return increment;
}

static bool same_instruction(struct record_instruction a, struct record_instruction b) {
    return a.length == b.length && a.flags == b.flags && a.reads == b.reads &&
           a.writes == b.writes && a.unit == b.unit && a.flops == b.flops;
}

static bool is_same(uint32_t id, const struct record_block *wanted,
                    const struct record_instruction *instructions) {
    const struct record_block *known = &sim.record->blocks[id];
    bool same = known->address == wanted->address && known->module == wanted->module &&
                known->instruction_count == wanted->instruction_count &&
                known->is_prefix == wanted->is_prefix && known->is_folded == wanted->is_folded;
    for (unsigned i = 0; same && i < known->instruction_count; i++)
        same = same_instruction(sim.record->instructions[known->first_instruction + i],
                                instructions[i]);
    return same;
}

/* Most runs never search, so blocks are hashed only when one does. */
static uint32_t find(const struct record_block *wanted,
                     const struct record_instruction *instructions) {
    static uint32_t hashed_count = 1;
    while (hashed_count < sim.record->header.block_count) {
        uint32_t id = hashed_count++, *bucket = bucket_of(sim.record->blocks[id].address);
        next_in_bucket[id] = *bucket;
        *bucket = id;
    }
    uint32_t id = *bucket_of(wanted->address);
    while (id && !is_same(id, wanted, instructions))
        id = next_in_bucket[id];
    return id;
}

static uint32_t add(struct record_block block, const struct record_instruction *instructions) {
    struct record_header *header = &sim.record->header;
    uint32_t id = header->block_count, next_row = header->cell_count + simulates();
    if (id == most_blocks(sim.model) ||
        header->instruction_count + ISA_MAX_BLOCK > RECORD_MAX_INSTRUCTIONS ||
        next_row + SPARE_CELLS > RECORD_MAX_CELLS) {
        tool_notice(
            "a process ran more distinct code than a profile can hold; the rest is left out");
        return 0;
    }
    struct block_notes *notes = &block_notes[id];
    if (!block.is_prefix) {
        block.first_instruction = header->instruction_count;
        block.first_cell = header->cell_count;
        for (unsigned i = 0; i < block.instruction_count; i++) {
            struct cell_row row = cell_row(sim.model, instructions[i]);
            sim.record->instructions[block.first_instruction + i] = instructions[i];
            notes->last_row = next_row;
            notes->mispredict_column = row.mispredicts;
            next_row += row.size;
        }
        publish(&header->instruction_count, block.first_instruction + block.instruction_count);
        publish(&header->cell_count, next_row);
    }
    sim.record->blocks[id] = block;
    publish(&header->block_count, id + 1);
    return id;
}

static uint32_t intern(struct record_block block, const struct record_instruction *instructions,
                       uint32_t guess, bool is_new) {
    if (guess && is_same(guess, &block, instructions))
        return guess;
    lock_take(&sim.lock);
    uint32_t id = is_new ? 0 : find(&block, instructions);
    id = id ? id : add(block, instructions);
    lock_release(&sim.lock);
    return id;
}

/* Gives each fetch and access its site. An access that both reads and writes can miss only as a
 * read. */
static void plan_sites(const struct isa_block *decoded, const struct record_instruction *described,
                       uint32_t first_row, uint32_t *rows, struct isa_block_plan *plan) {
    for (unsigned i = 0, next_row = first_row; i < decoded->count; i++) {
        const struct isa_traits *traits = decoded->instructions[i].traits;
        struct cell_row row = cell_row(sim.model, described[i]);
        RUNTIME_CHECK(row.size <= 1 << (SITE_CELL_SHIFT - SITE_COLUMN_SHIFT));
        plan->fetch_sites[i] = make_site(next_row, row.fetch, false);
        for (unsigned access = 0; access < traits->access_count; access++) {
            bool is_write = !traits->accesses[access].reads;
            plan->access_sites[i][access] =
                make_site(next_row, is_write ? row.writes : row.reads, is_write) |
                (traits->lanes && !plan->traced ? SITE_MASKED : 0);
        }
        rows[i] = next_row;
        next_row += row.size;
    }
}

static void plan_followed_sites(struct isa_block *decoded,
                                const struct record_instruction *described, uint32_t first_row,
                                struct isa_block_plan *plan) {
    uint32_t rows[ISA_MAX_BLOCK];
    plan_sites(decoded, described, first_row, rows, plan);
    for (unsigned i = 0; i < decoded->count; i++) {
        struct isa_instruction *instruction = &decoded->instructions[i];
        for (unsigned access = 0; access < instruction->traits->access_count; access++)
            instruction->covered |= !bursts_follow_site(plan->access_sites[i][access]) << access;
    }
}

static void *keep(const void *data, size_t size) {
    return memcpy(vm_allocate(size), data, size);
}

static void describe_timing(struct traced_block *traced, const struct isa_block *decoded) {
    struct timing_op ops[ISA_MAX_BLOCK * TIMING_MAX_OPS_PER_INSTRUCTION];
    uint8_t code[sizeof decoded->bytes + sizeof decoded->stub_bytes];
    memcpy(code, decoded->bytes, decoded->size);
    memcpy(code + decoded->size, decoded->stub_bytes, decoded->stub_size);
    traced->op_count =
        timing_describe(code, decoded->size + decoded->stub_size, decoded->count, ops);
    RUNTIME_CHECK(traced->op_count >= 1 && traced->op_count <= LENGTH_OF(ops));
    traced->ops = keep(ops, traced->op_count * sizeof *ops);
}

static struct traced_block *plan_trace(const struct isa_block *decoded, const uint32_t *rows,
                                       const struct isa_block_plan *plan) {
    struct traced_block traced = {.first_increment = plan->first_increment,
                                  .second_increment = plan->second_increment};
    struct traced_access accesses[ISA_MAX_BLOCK * ISA_MAX_ACCESSES];
    struct traced_fetch fetches[ISA_MAX_BLOCK];
    uint64_t line = decoded->address >> LINE_SHIFT;
    for (unsigned i = 0; simulates() && i < decoded->count; i++) {
        const struct isa_traits *traits = decoded->instructions[i].traits;
        for (unsigned access = 0; traits->ending != ISA_END_GATHER && access < traits->access_count;
             access++)
            accesses[traced.access_count++] =
                (struct traced_access){plan->access_sites[i][access],
                                       i,
                                       i * ISA_MAX_ACCESSES + access,
                                       traits->accesses[access].size,
                                       decoded->instructions[i].covered >> access & 1,
                                       traits->lanes};
        if (traits->prefetches) /* only the core model hears of it */
            accesses[traced.access_count++] = (struct traced_access){
                .instruction = i, .slot = i * ISA_MAX_ACCESSES, .is_covered = true};
        if (last_line_of(&decoded->instructions[i]) != line) {
            line = last_line_of(&decoded->instructions[i]);
            fetches[traced.fetch_count++] = (struct traced_fetch){line, plan->fetch_sites[i]};
        }
    }
    for (unsigned i = 0; plan->meter.store_size && i < lesser(decoded->count, 64); i++)
        traced.watched |= (uint64_t)isa_is_watched(&decoded->instructions[i], &plan->meter) << i;
    if (simulates()) {
        RUNTIME_CHECK(traced.access_count <= LENGTH_OF(accesses));
        traced.accesses = keep(accesses, traced.access_count * sizeof *accesses);
        traced.fetches = keep(fetches, traced.fetch_count * sizeof *fetches);
        traced.rows = keep(rows, decoded->count * sizeof *rows);
        describe_timing(&traced, decoded);
    }
    return keep(&traced, sizeof traced);
}

static uint16_t base_ticks(const struct isa_block *decoded) {
    if (sim.has_valgrind_models)
        return decoded->count * TICKS_PER_CYCLE;
    if (!has_windows())
        return 0;
    enum timing_class last = decoded->ending == ISA_END_SYSCALL    ? TIMING_SYSTEM_CALL
                             : decoded->ending == ISA_END_EMULATED ? TIMING_MICROCODE
                             : decoded->ending == ISA_END_STRING   ? TIMING_STRING
                                                                   : TIMING_NOP;
    const struct cpu_model *cpu = &sim.settings->cpu;
    uint64_t serial_time = cpu->classes[last].latency;
    for (unsigned i = 0; i < decoded->count; i++)
        serial_time += cpu->classes[decoded->instructions[i].traits->serial_class].interval;
    return core_guess_ticks(cpu, decoded->count, serial_time);
}

static enum isa_frames frames_of(const struct vm_block *block) {
    return variant_of(block) == VARIANT_OFF   ? ISA_FRAMES_NONE
           : variant_of(block) == VARIANT_GAP ? frames_in_gap()
                                              : sim.frames;
}

static uint32_t counter_of(const struct vm_block *block) {
    return counter_index(sim.model, block->id) + (block->variant == VARIANT_GAP ? GAP_COUNTER : 0);
}

void tool_plan_block(struct vm_block *block, bool is_first, struct isa_block *decoded,
                     struct isa_block_plan *plan) {
    struct record_instruction described[ISA_MAX_BLOCK];
    uint32_t rows[ISA_MAX_BLOCK];
    unsigned variant = variant_of(block);
    if (decoded->ending == ISA_END_CALL)
        arcs_expect(block->address + block->last_offset, decoded->target);
    plan->first_increment = describe(decoded, described);
    if (sim.settings->is_valgrind)
        plan->first_increment = valgrind_describe(decoded, described);
    plan->meter = (struct isa_meter_plan){0};
    bool is_folded = sim.follows_python && python_plan_block(block, decoded, &plan->meter);
    block->id = intern((struct record_block){.address = block->address,
                                             .module = block->module,
                                             .instruction_count = decoded->count,
                                             .is_folded = is_folded,
                                             .base_ticks = base_ticks(decoded)},
                       described, block->id, is_first);
    const struct record_block *entry = &sim.record->blocks[block->id];
    plan->traced = block->variant == VARIANT_TRACED || block->variant & VM_STEPPED;
    plan->counts = !plan->traced;
    plan->simulates = !plan->traced && simulates() && variant != VARIANT_GAP;
    plan->is_in_gap = !plan->traced && variant == VARIANT_GAP;
    plan->frames = frames_of(block);
    plan->second_increment = (int32_t)(PACKED(CYCLES, plan->is_in_gap ? 0 : entry->base_ticks) +
                                       PACKED(BI, isa_is_indirect(block->last->ending)));
    plan->counter = offsetof(struct record_bank, counters) + counter_of(block) * sizeof(uint64_t);
    plan->ran_mark = has_bursts() && plan->simulates
                         ? offsetof(struct record_bank, ran_marks) + block->id / BLOCKS_PER_MARK
                         : 0;
    plan->correction = plan->counter + sizeof(uint64_t);
    plan->reports_heat = plan->burns_fuel = false;
    plan->times_strings = estimates_time() && variant < VARIANT_UNCOUNTED;
    sim.translations++;
    if (block->layout && sim.settings->only_totals && !sim.record->sampling.watch_serial &&
        !plan->ran_mark) {
        sim.has_skipped_counters = true;
        plan->counter = 0;
    }
    if (variant >= VARIANT_UNCOUNTED)
        switches_plan_block(block, plan);
    block->is_watched = sim.has_triggers && variant != VARIANT_OFF &&
                        triggers_at((struct vm_place){block->address, block->module});
    if (sim.has_valgrind_models) {
        if (has_probes(variant))
            block->tool_data = valgrind_plan(decoded, described, entry->first_cell + 1, plan);
        return;
    }
    if (has_probes(variant) || (plan->traced && variant == VARIANT_GAP)) {
        isa_cover_accesses(decoded);
        plan_sites(decoded, described, entry->first_cell + 1, rows, plan);
    }
    if (sim.follows_data)
        data_plan_block(block, decoded, plan);
    if (plan->is_in_gap)
        plan_followed_sites(decoded, described, entry->first_cell + 1, plan);
    if (plan->traced && variant < VARIANT_UNCOUNTED)
        block->tool_data = plan_trace(decoded, rows, plan);
}

uint64_t tool_block_heat(struct vm_thread *thread, const struct vm_block *block) {
    const struct record_bank *bank = sim_thread(thread)->bank;
    return block->variant >= VARIANT_UNCOUNTED ? bank->heat[block->id % HEAT_COUNTERS]
                                               : bank->counters[counter_of(block)];
}

void tool_plan_edge(const struct vm_transfer *transfer, const struct vm_block *to,
                    struct vm_edge_plan *plan) {
    *plan = (struct vm_edge_plan){.frames = frames_of(to)};
    if (variant_of(to) == VARIANT_UNCOUNTED)
        plan->floor = offsetof(struct record_bank, floor);
    if (isa_frames_have_costs(plan->frames) &&
        (vm_is_call(transfer) || vm_may_be_tail_call(transfer, to))) {
        struct vm_place site = transfer->site, function = {to->address, to->module};
        if (sim.follows_python && python_is_folded(site))
            site = (struct vm_place){PYTHON_SELF, 0};
        struct arc_offsets call = arcs_find(site, function);
        plan->arc = call.arc;
        plan->function = call.function;
    }
    if (sim.follows_python)
        python_plan_edge(transfer, to, plan);
    if (variant_of(to) < VARIANT_UNCOUNTED)
        plan->counter = jumps_counter(transfer);
    if (!has_probes(variant_of(to)))
        return;
    if (sim.has_valgrind_models) {
        valgrind_plan_edge(transfer, to, plan);
        return;
    }
    struct block_notes notes = block_notes[transfer->from];
    plan->is_marked = notes.directions != BOTH_DIRECTIONS;
    if (transfer->is_indirect_branch)
        plan->prediction = ISA_PREDICT_TARGET;
    else if (transfer->ending == ISA_END_BRANCH && (!plan->is_marked || notes.was_predicted))
        plan->prediction = ISA_PREDICT_DIRECTION;
    plan->extends_history = extends_history(transfer);
    plan->branch_site = branch_site(transfer->from);
    plan->fetches = true;
    plan->fetch_site = first_fetch_site(to->id);
}

/* A block was counted whole, but only `retired` of its instructions ran. This moves the execution
 * to a block that is just that prefix. Its cycles stay where they were charged. */
void tool_cut_block(struct vm_thread *thread, uint32_t id, unsigned retired) {
    struct sim_thread *self = sim_thread(thread);
    struct record_bank *bank = self->bank;
    struct record_block prefix = sim.record->blocks[id];
    const struct record_instruction *instructions =
        &sim.record->instructions[prefix.first_instruction];
    if (retired >= prefix.instruction_count || self->regions.variant)
        return;
    totals_end_epoch(self);
    for (unsigned i = retired; i < prefix.instruction_count; i++) {
        bank->totals[EVENT_IR]--;
        bank->totals[EVENT_DR] -= instructions[i].reads;
        bank->totals[EVENT_DW] -= instructions[i].writes;
        bank->totals[EVENT_BC] -= instructions[i].flags & RECORD_CONDITIONAL ? 1 : 0;
        bank->totals[EVENT_BI] -= instructions[i].flags & RECORD_INDIRECT ? 1 : 0;
    }
    --*block_counter(self, id);
    if (simulates())
        bank->cells[prefix.first_cell] += block_ticks(self, id);
    prefix.instruction_count = retired;
    prefix.is_prefix = true;
    prefix.base_ticks = 0;
    if (retired)
        ++*block_counter(self, intern(prefix, instructions, 0, false));
}

uint32_t site_block(uint32_t site) {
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
    return low;
}

struct vm_place site_place(uint32_t site) {
    const struct record *record = sim.record;
    const struct record_block *block = &record->blocks[site_block(site)];
    const struct record_instruction *instructions = &record->instructions[block->first_instruction];
    uint64_t address = block->address;
    for (uint32_t i = 1, row = block->first_cell + 1; i < block->instruction_count; i++) {
        row += cell_row(sim.model, instructions[i - 1]).size;
        if (row > site_row(site) || instructions[i].flags & RECORD_IN_STUB)
            break;
        address += instructions[i - 1].length;
    }
    return (struct vm_place){address, block->module};
}
