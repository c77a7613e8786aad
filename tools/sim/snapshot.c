/* The tool's part of a snapshot; see vm/snapshot/snapshot.h. Generated code holds the numbers of
 * blocks, cells, arcs and routes, so the record's tables come with it. No counter does. */
#include "tools/sim/snapshot.h"

#include "tools/sim/blocks.h"
#include "tools/sim/calls/arcs.h"
#include "tools/sim/data/data.h"
#include "tools/sim/python/python.h"
#include "tools/sim/regions/regions.h"
#include "vm/snapshot/predicted_edges.h"

/* The collector may read the record at any time, so it is told of the entries only once they have
 * been checked. */
static struct { uint32_t blocks, instructions, cells, functions, arcs, routes; } counts;

void tool_snapshot(struct snapshot *snapshot) {
    struct record *record = sim.record;
    SNAPSHOT_VALUE(snapshot, counts);
    SNAPSHOT_VALUE(snapshot, sim.has_skipped_counters);
    SNAPSHOT_TABLE(snapshot, record->blocks, counts.blocks);
    SNAPSHOT_TABLE(snapshot, block_notes, counts.blocks);
    SNAPSHOT_TABLE(snapshot, record->instructions, counts.instructions);
    SNAPSHOT_TABLE(snapshot, record->functions, counts.functions);
    SNAPSHOT_TABLE(snapshot, record->arcs, counts.arcs);
    SNAPSHOT_TABLE(snapshot, record->routes, counts.routes);
    arcs_snapshot(snapshot, counts.functions);
    python_snapshot(snapshot);
    if (sim.follows_data)
        data_snapshot(snapshot);
}

void tool_snapshot_loaded(void) {
    struct record_header *header = &sim.record->header;
    sim.has_snapshot = true;
    publish(&header->cell_count, counts.cells);
    publish(&header->instruction_count, counts.instructions);
    publish(&header->block_count, counts.blocks);
    publish(&header->function_count, counts.functions);
    publish(&header->arc_count, counts.arcs);
    publish(&header->route_count, counts.routes);
    if (sim.follows_data)
        data_snapshot_loaded();
}

/* Some notices are given as code is translated, and the next process would miss them. */
bool tool_begin_snapshot(void) {
    const struct record_header *header = &sim.record->header;
    if (header->notice_count || sim.had_notice_before_fork || sim.must_translate_again)
        return false;
    lock_take(&sim.lock);
    if (sim.follows_data && !data_prepare_snapshot()) {
        lock_release(&sim.lock);
        return false;
    }
    counts.blocks = lesser(header->block_count, RECORD_MAX_BLOCKS);
    counts.instructions = header->instruction_count;
    counts.cells = header->cell_count;
    counts.functions = header->function_count;
    counts.arcs = header->arc_count;
    counts.routes = header->route_count;
    for (struct block_notes *notes = block_notes; notes < block_notes + counts.blocks; notes++) {
        notes->was_predicted |= notes->directions == BOTH_DIRECTIONS;
        if (notes->was_predicted)
            notes->directions = notes->one_way_count = 0;
    }
    python_prepare_snapshot();
    return true;
}

void tool_end_snapshot(void) {
    lock_release(&sim.lock);
}

/* The code of a gap depends on what bursts have learnt, and that of a call to another stack on
 * whether such a call has returned yet. */
bool tool_may_keep(const struct vm_block *block) {
    bool is_call = block->ending == ISA_END_CALL || block->ending == ISA_END_INDIRECT_CALL;
    return variant_of(block) != VARIANT_GAP && !(is_call && block->switches_stack);
}

uint32_t tool_module_count(void) {
    return sim.record->header.module_count;
}

/* Another file may now get the module's number and its addresses, but has other functions. */
void tool_module_forgotten(uint32_t module) {
    for (uint32_t i = 0; i < counts.functions; i++)
        if (sim.record->functions[i].module == module)
            sim.record->functions[i].address = 0;
}

/* Other threads and forked children have counters of their own, which do not tell. */
bool snapshot_is_first_run(const struct sim_thread *self, uint32_t block) {
    return block < counts.blocks && !self->bank_number && !self->regions.variant &&
           *block_counter(self, block) == 1;
}

bool snapshot_run_marked_branch(struct isa_thread *cpu, uint64_t key, uint64_t index_and_verdict) {
    if (!ISA_HAS_SNAPSHOTS)
        return false;
    struct filters *filters = &cpu->filters;
    struct block_notes *notes = &block_notes[predicted_edges_caller(cpu)];
    uint8_t *filter = &filters->branches[index_and_verdict % (1 << ISA_VERDICT_SHIFT)];
    unsigned verdict = index_and_verdict >> ISA_VERDICT_SHIFT, way = 1U << (verdict & 1);
    unsigned before = notes->directions;
    if (before == BOTH_DIRECTIONS) {
        predicted_edges_unmark_caller(cpu);
        return directions_learn(&filters->directions, filters->history, key, filter, verdict);
    }
    if (before != way)
        return __atomic_fetch_or(&notes->directions, way, __ATOMIC_RELAXED) ==
               (way ^ BOTH_DIRECTIONS);
    /* A branch that keeps to one way for long would be slow here, so the filter lets it pass. */
    if (notes->one_way_count == UINT8_MAX)
        *filter = (uint8_t)verdict;
    else
        notes->one_way_count++;
    return false;
}
