/* Enters blocks in the record, and plans their probes. */
#pragma once

#include "tools/sim/sim.h"

/* A site tells a slow path where to count: a cell, its column in its row, and a kind. */
enum {
    SITE_COLUMN_SHIFT = 1,
    SITE_CELL_SHIFT = 5,
    SITE_MASKED = 1 << 30 /* in generated code only */
};

static inline uint32_t make_site(uint32_t row, unsigned column, bool is_write) {
    return (row + column) << SITE_CELL_SHIFT | column << SITE_COLUMN_SHIFT | is_write;
}

static inline uint32_t site_cell(uint32_t site) {
    return site >> SITE_CELL_SHIFT;
}

static inline uint32_t site_row(uint32_t site) {
    return site_cell(site) - (site >> SITE_COLUMN_SHIFT & 15);
}

static inline bool site_writes(uint32_t site) {
    return site & 1;
}

/* What only the runtime needs to know about a block of the record. It outlives the code cache. */
struct block_notes {
    uint32_t last_row; /* the cells of its last instruction */
    uint8_t mispredict_column;
    uint8_t directions; /* that its conditional branch has gone: bit 1 for taken, bit 0 for not */
};

enum { BOTH_DIRECTIONS = 3 };

extern struct block_notes block_notes[RECORD_MAX_BLOCKS];

static inline uint32_t branch_site(uint32_t block) {
    return make_site(block_notes[block].last_row, block_notes[block].mispredict_column, false);
}

static inline uint32_t first_fetch_site(uint32_t block) {
    return make_site(sim.record->blocks[block].first_cell + 1, 1, false);
}

/* What a block adds to the thread's cycles each time that it is counted. */
static inline int64_t block_ticks(const struct sim_thread *self, uint32_t block) {
    return sim.record->blocks[block].base_ticks +
           ((int64_t)self->bank->counters[2 * block + 1] >> FIELD_BITS);
}

/* A loop closed by a jump would otherwise leave no trace in the history. */
static inline bool extends_history(const struct vm_transfer *transfer) {
    return isa_is_indirect(transfer->ending) ||
           (transfer->ending == ISA_END_BRANCH && transfer->taken) ||
           (transfer->ending == ISA_END_JUMP && transfer->target <= transfer->branch);
}

/* The tool_data of a traced block: what its probes would have done. */
struct traced_block {
    uint64_t watched; /* a bit for each instruction that is a watched store */
    uint64_t first_increment;
    uint32_t second_increment;
    uint8_t access_count, fetch_count;
    uint16_t op_count;
    struct traced_access {
        uint32_t site;
        uint8_t instruction, slot, size; /* the slot is in isa_thread's addresses */
        bool is_covered : 1;
        uint8_t lane_size : 4;
    } * accesses;
    struct traced_fetch {
        uint64_t line;
        uint32_t site;
    } * fetches; /* after the first line */
    uint32_t *rows;
    struct timing_op *ops;
};

void blocks_init(void);
