/* Adds up the counters and cells of a record's banks; see bank_sums.h. */
#include "reports/record/bank_sums.h"

#include "reports/base/memory.h"
#include "reports/record/bank_reader.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST_ROW = 16, NO_EVENT = EVENT_COUNT, CHUNK_CELLS = BANK_CHUNK_SIZE / sizeof(uint64_t) };

enum { OPERAND_KINDS = 64 };

/* Executions, by what is constant about an instruction. */
struct kinds {
    uint64_t by_flags[UINT8_MAX + 1], by_operands[OPERAND_KINDS];
};

struct reader {
    struct bank_sums *sums;
    struct bank_reader bank;
    uint64_t totals[EVENT_COUNT + 1]; /* of this bank; the last is for cells that are no event's */
    uint8_t *cell_events;
    uint64_t pending[CHUNK_CELLS / 2];
};

static inline unsigned operands_of(struct record_instruction instruction) {
    return instruction.reads | instruction.writes << 2 | instruction.unit << 4;
}

/* Turns the executions of each kind of instruction into events. */
static void add_kinds(uint64_t *totals, const struct kinds *kinds) {
    static const enum event by_unit[] = {[RECORD_UNIT_NONE] = (enum event)NO_EVENT,
                                         [RECORD_UNIT_INTEGER] = EVENT_INTEGER,
                                         [RECORD_UNIT_SCALAR] = EVENT_SCALAR_FLOAT,
                                         [RECORD_UNIT_VECTOR] = EVENT_VECTOR};
    for (unsigned flags = 0; flags <= UINT8_MAX; flags++) {
        uint64_t count = kinds->by_flags[flags];
        totals[EVENT_IR] += count;
        totals[EVENT_BC] += flags & RECORD_CONDITIONAL ? count : 0;
        totals[EVENT_BI] += flags & RECORD_INDIRECT ? count : 0;
        totals[EVENT_BRANCHES] += flags & RECORD_BRANCH ? count : 0;
        totals[EVENT_ATOMICS] += flags & RECORD_ATOMIC ? count : 0;
    }
    for (unsigned operands = 0; operands < OPERAND_KINDS; operands++) {
        uint64_t count = kinds->by_operands[operands];
        totals[EVENT_DR] += count * (operands & 3);
        totals[EVENT_DW] += count * (operands >> 2 & 3);
        totals[by_unit[operands >> 4]] += count;
    }
}

static void add_counters(void *context, size_t first, size_t count, const void *entries) {
    struct reader *reader = context;
    struct bank_sums *sums = reader->sums;
    struct kinds kinds = {0};
    uint64_t flops = 0;
    for (size_t i = 0; i < count; i++) {
        const uint64_t *counter = (const uint64_t *)entries + counter_index(sums->model, i);
        const struct record_block *block = &sums->record->blocks[first + i];
        if (!*counter || !block->instruction_count || !bank_sums_block_is_sound(sums, block))
            continue;
        sums->counts[first + i] += *counter;
        uint64_t executions = *counter;
        const struct record_instruction *at = sums->record->instructions + block->first_instruction;
        for (const struct record_instruction *end = at + block->instruction_count; at < end; at++) {
            kinds.by_flags[at->flags] += executions;
            kinds.by_operands[operands_of(*at)] += executions;
            flops += executions * at->flops;
        }
        if (sums->model != MODEL_COUNT) {
            uint64_t ticks = *counter * (block->base_ticks + ((int64_t)counter[1] >> FIELD_BITS));
            sums->ticks[first + i] += (int64_t)ticks;
            reader->totals[EVENT_CYCLES] += ticks;
        }
    }
    add_kinds(reader->totals, &kinds);
    reader->totals[EVENT_FLOPS] += flops;
}

static void add_cells(struct reader *reader, size_t first, size_t count, const uint64_t *entries) {
    for (size_t i = 0; i < count; i++) {
        if (entries[i]) {
            reader->sums->cells[first + i] += entries[i];
            reader->totals[reader->cell_events[first + i]] += entries[i];
        }
    }
}

static void add_pending(struct reader *reader, size_t first, size_t count,
                        const uint64_t *entries) {
    const uint8_t *events = reader->cell_events;
    for (size_t i = 0; i < count; i++) {
        if (!entries[i])
            continue;
        struct pending_events pending = pending_events_in(entries[i]);
        size_t cell = 2 * (first + i);
        cell += events[cell] == EVENT_CYCLES ||
                (events[cell] >= EVENT_ILMR && events[cell] <= EVENT_DLMW);
        size_t row = cell;
        while (row && cell - row < LARGEST_ROW && events[row] != EVENT_CYCLES)
            row--;
        add_cells(reader, cell, 2, (uint64_t[]){pending.count, pending.last_level});
        add_cells(reader, row, 1, &pending.ticks);
    }
}

/* A running thread may move events from one array to the other meanwhile. */
static bool read_cells_and_pending(struct reader *reader, size_t first, size_t count) {
    enum { ATTEMPTS = 8, MOVES = offsetof(struct record_bank, moves) };
    uint64_t before = 0, after = 1;
    for (unsigned attempt = 0; attempt < ATTEMPTS && (before != after || before % 2); attempt++)
        if (!bank_read(&reader->bank, &before, sizeof before, MOVES) ||
            !bank_read(&reader->bank, reader->bank.chunk, count * sizeof(uint64_t),
                       offsetof(struct record_bank, cells) + first * sizeof(uint64_t)) ||
            !bank_read(&reader->bank, reader->pending, (count + 1) / 2 * sizeof(uint64_t),
                       offsetof(struct record_bank, pending) + first / 2 * sizeof(uint64_t)) ||
            !bank_read(&reader->bank, &after, sizeof after, MOVES))
            return false;
    return true;
}

static bool read_cells(struct reader *reader) {
    size_t count = reader->sums->header.cell_count;
    for (size_t first = 0; first < count; first += CHUNK_CELLS) {
        size_t pending =
            2 * bank_next_with_data(&reader->bank, offsetof(struct record_bank, pending),
                                    sizeof(uint64_t), first / 2);
        first = bank_next_with_data(&reader->bank, offsetof(struct record_bank, cells),
                                    sizeof(uint64_t), first);
        first = (pending < first ? pending : first) & ~(size_t)1;
        if (first >= count)
            break;
        size_t taken = count - first < CHUNK_CELLS ? count - first : CHUNK_CELLS;
        if (!read_cells_and_pending(reader, first, taken))
            return false;
        add_cells(reader, first, taken, reader->bank.chunk);
        add_pending(reader, first / 2, (taken + 1) / 2, reader->pending);
    }
    return true;
}

static bool read_bank(struct reader *reader) {
    struct bank_sums *sums = reader->sums;
    const struct record_header *header = &sums->header;
    struct bank_head head;
    memset(reader->totals, 0, sizeof reader->totals);
    if (!bank_read(&reader->bank, &head, sizeof head, 0) ||
        !bank_read_array(&reader->bank, offsetof(struct record_bank, counters),
                         counter_index(sums->model, 1) * sizeof(uint64_t), header->block_count,
                         add_counters, reader) ||
        !read_cells(reader))
        return false;
    memcpy(sums->reached[reader->bank.bank - sums->first_bank], reader->totals,
           sizeof *sums->reached);
    for (unsigned event = 0; event < EVENT_COUNT; event++) {
        bool is_running = event < RUNNING_EVENT_COUNT &&
                          (event >= PROFILE_EVENT_COUNT || header->has_only_totals);
        uint64_t running = is_running ? head.totals[event] : 0;
        sums->totals[event] += running > reader->totals[event] ? running : reader->totals[event];
    }
    return true;
}

static void name_pair(uint8_t *events, enum event first, enum event second) {
    events[0] = first;
    events[1] = second;
}

/* Later columns overwrite those that a row does not have. */
static void name_cells(const struct bank_sums *sums, const struct record_block *block,
                       uint8_t *events) {
    const uint8_t *end = events + sums->header.cell_count;
    events += block->first_cell;
    if (sums->model != MODEL_COUNT)
        *events++ = EVENT_CYCLES;
    for (unsigned i = 0; i < block->instruction_count && events < end; i++) {
        struct record_instruction instruction =
            sums->record->instructions[block->first_instruction + i];
        struct cell_row row = cell_row(sums->model, instruction);
        if (sums->model != MODEL_COUNT) {
            events[0] = EVENT_CYCLES;
            name_pair(events + row.fetch, EVENT_I1MR, EVENT_ILMR);
            name_pair(events + row.reads, EVENT_D1MR, EVENT_DLMR);
            name_pair(events + row.writes, EVENT_D1MW, EVENT_DLMW);
            events[row.mispredicts] =
                instruction.flags & RECORD_CONDITIONAL ? EVENT_BCM : EVENT_BIM;
        }
        name_pair(events + row.elements, EVENT_DR, EVENT_DW);
        name_pair(events + row.elements + 2, EVENT_IR, EVENT_BC);
        events += row.size;
    }
}

/* Without cycles few blocks have any, and the next block's start where those of this one end. */
static bool may_have_cells(const struct bank_sums *sums, const struct record_block *block) {
    return !block->is_prefix && (block + 1 == sums->record->blocks + sums->header.block_count ||
                                 block[1].is_prefix || block[1].first_cell != block->first_cell);
}

static uint8_t *list_cell_events(const struct bank_sums *sums) {
    size_t count = sums->header.cell_count + LARGEST_ROW;
    uint8_t *events = memset(memory_resize(NULL, count, 1), NO_EVENT, count);
    for (const struct record_block *block = sums->record->blocks + 1;
         block < sums->record->blocks + sums->header.block_count; block++)
        if (may_have_cells(sums, block) && bank_sums_block_is_sound(sums, block))
            name_cells(sums, block, events);
    return events;
}

/* Each count is read before those of the tables that its entries refer to. */
static void read_counts(struct record_header *to, const struct record_header *from) {
    to->bank_count = record_published(&from->bank_count, RECORD_MAX_BANKS);
    to->arc_count = record_published(&from->arc_count, RECORD_MAX_ARCS);
    to->function_count = record_published(&from->function_count, RECORD_MAX_FUNCTIONS);
    to->block_count = record_published(&from->block_count, RECORD_MAX_BLOCKS);
    to->instruction_count = record_published(&from->instruction_count, RECORD_MAX_INSTRUCTIONS);
    to->cell_count = record_published(&from->cell_count, RECORD_MAX_CELLS);
    to->module_count = record_published(&from->module_count, RECORD_MAX_MODULES);
}

void bank_sums_start(struct bank_sums *sums, const struct record_file *file, int bank) {
    *sums = (struct bank_sums){
        .record = file->record, .fd = file->fd, .model = file->record->header.model};
    read_counts(&sums->header, &file->record->header);
    if (bank == TALLY_ALL_BANKS) {
        sums->end_bank = sums->header.bank_count;
    } else if ((uint32_t)bank < sums->header.bank_count) {
        sums->first_bank = (uint32_t)bank;
        sums->end_bank = sums->first_bank + 1;
    }
    sums->header.has_only_totals = file->record->header.has_only_totals;
    /* Of a process that was killed, the counters may know more than the running totals. */
    if (sums->header.has_only_totals && !file->record->sampling.watch_serial &&
        file->record->header.state == RECORD_FINISHED)
        sums->header.block_count = sums->header.cell_count = 0;
}

int bank_sums_read(struct bank_sums *sums) {
    const struct record_header *header = &sums->header;
    sums->counts = memory_allocate(header->block_count, sizeof *sums->counts);
    if (sums->model != MODEL_COUNT)
        sums->ticks = memory_allocate(header->block_count, sizeof *sums->ticks);
    sums->cells = memory_allocate(header->cell_count + LARGEST_ROW, sizeof *sums->cells);
    sums->reached = memory_allocate(sums->end_bank - sums->first_bank, sizeof *sums->reached);
    struct reader *reader = memory_resize(NULL, 1, sizeof *reader);
    reader->sums = sums;
    reader->bank.fd = sums->fd;
    reader->cell_events = list_cell_events(sums);
    bool is_read = true;
    for (uint32_t bank = sums->first_bank; is_read && bank < sums->end_bank; bank++) {
        reader->bank.bank = bank;
        is_read = read_bank(reader);
    }
    free(reader->cell_events);
    free(reader);
    return is_read ? 0 : -EIO;
}

void bank_sums_free(struct bank_sums *sums) {
    free(sums->counts);
    free(sums->ticks);
    free(sums->cells);
    free(sums->reached);
    free(sums->arcs);
}
