/* Adds up the counters and cells of a record's banks; see bank_sums.h. */
#include "reports/record/bank_sums.h"

#include "reports/base/check.h"
#include "reports/base/memory.h"
#include "reports/record/bank_reader.h"
#include "reports/record/record_time.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST_ROW = 16, NO_EVENT = EVENT_COUNT, CHUNK_CELLS = BANK_CHUNK_SIZE / sizeof(uint64_t) };

enum {
    OPERAND_KINDS = 256,
    /* A block's first cell offsets its count times its cost, so it can far exceed any true total.
     */
    TICK_LIMIT_FACTOR = 1 << 16,
    /* The wide running totals lag by one epoch at most, and its packed fields cannot hold this. */
    LARGEST_LAG = 2 << FIELD_BITS,
};

/* Executions, by what is constant about an instruction. */
struct kinds {
    uint64_t by_flags[UINT8_MAX + 1], by_operands[OPERAND_KINDS];
};

struct reader {
    struct bank_sums *sums;
    struct bank_reader bank;
    uint64_t totals[EVENT_COUNT + 1]; /* of this bank; the last is for cells that are no event's */
    uint64_t limit, tick_limit;       /* for one counter or cell */
    bool has_elements; /* this bank's cells count the elements of strings as instructions */
    uint8_t *cell_events;
    uint64_t pending[CHUNK_CELLS / 2];
};

static inline unsigned operands_of(struct record_instruction instruction) {
    return instruction.reads | instruction.writes << 3 | instruction.unit << 6;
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
        totals[EVENT_DR] += count * (operands & 7);
        totals[EVENT_DW] += count * (operands >> 3 & 7);
        totals[by_unit[operands >> 6]] += count;
    }
}

/* In ticks. The runtime's corrections are whole multiples of a field, and leave a cost that is not
 * negative and fits in 32 bits. */
static uint64_t block_cost(const struct bank_sums *sums, uint64_t base_ticks, uint64_t correction) {
    uint64_t cost = base_ticks + (uint64_t)((int64_t)correction >> FIELD_BITS);
    if (cost <= UINT32_MAX && !(uint16_t)correction)
        return cost;
    record_file_mark_damaged(sums->file);
    return base_ticks;
}

static inline void add_executions(struct reader *reader, struct kinds *kinds, size_t id,
                                  const struct record_block *block, uint64_t executions) {
    const struct record_instruction *at =
        reader->sums->record->instructions + block->first_instruction;
    uint64_t flops = 0;
    for (const struct record_instruction *end = at + block->instruction_count; at < end; at++) {
        kinds->by_flags[at->flags] += executions;
        kinds->by_operands[operands_of(*at)] += executions;
        flops += at->flops;
    }
    reader->totals[EVENT_FLOPS] += executions * flops;
    reader->sums->counts[id] += executions;
}

static void add_counters(void *context, size_t first, size_t count, const void *entries) {
    struct reader *reader = context;
    struct bank_sums *sums = reader->sums;
    struct kinds kinds = {0};
    for (size_t i = 0; i < count; i++) {
        const uint64_t *counter = (const uint64_t *)entries + counter_index(sums->model, i);
        uint64_t in_gaps = sums->model == MODEL_FAST ? counter[GAP_COUNTER] : 0;
        if (!*counter && !in_gaps)
            continue;
        struct record_block block;
        if (!bank_sums_block(sums, first + i, &block) || !is_within(*counter, reader->limit) ||
            !is_within(in_gaps, reader->limit)) {
            if (first + i) /* block 0 is a spare, which takes counts that nobody wants */
                record_file_mark_damaged(sums->file);
            continue;
        }
        add_executions(reader, &kinds, first + i, &block, *counter + in_gaps);
        if (sums->model != MODEL_COUNT) {
            uint64_t ticks = *counter * block_cost(sums, block.base_ticks, counter[1]);
            if (in_gaps)
                ticks += in_gaps * block_cost(sums, 0, counter[GAP_COUNTER + 1]);
            sums->ticks[first + i] += ticks;
            reader->totals[EVENT_CYCLES] += ticks;
        }
    }
    add_kinds(reader->totals, &kinds);
}

static void copy_route_counters(void *context, size_t first, size_t count, const void *entries) {
    memcpy((uint64_t *)context + first, entries, count * sizeof(uint64_t));
}

/* Shares each route's count out among its blocks. A route comes after the one that it extends, so
 * one pass from the end is enough. */
static bool read_routes(struct reader *reader) {
    struct bank_sums *sums = reader->sums;
    uint32_t count = sums->header.route_count;
    if (!count)
        return true;
    uint64_t *passes = memory_allocate(count, sizeof *passes);
    bool is_read = bank_read_array(&reader->bank, offsetof(struct record_bank, route_counters),
                                   sizeof *passes, count, copy_route_counters, passes);
    struct kinds kinds = {0};
    for (uint32_t i = count; i-- > 1;) {
        if (!passes[i])
            continue;
        struct record_route route = RECORD_COPY(sums->record->routes[i]);
        struct record_block block;
        if (passes[i] > reader->limit || route.before >= i ||
            route.block >= sums->header.block_count ||
            (route.block && !bank_sums_block(sums, route.block, &block))) {
            record_file_mark_damaged(sums->file);
            continue;
        }
        passes[route.before] += passes[i];
        sums->passes[i] += passes[i];
        if (route.block)
            add_executions(reader, &kinds, route.block, &block, passes[i]);
    }
    add_kinds(reader->totals, &kinds);
    free(passes);
    return is_read;
}

static void add_cells(struct reader *reader, size_t first, size_t count, const uint64_t *entries) {
    for (size_t i = 0; i < count; i++) {
        if (!entries[i])
            continue;
        unsigned event = reader->cell_events[first + i];
        if (!is_within(entries[i], reader->limit) &&
            (event != EVENT_CYCLES || !is_within(entries[i], reader->tick_limit))) {
            record_file_mark_damaged(reader->sums->file);
            continue;
        }
        reader->sums->cells[first + i] += entries[i];
        reader->totals[event] += entries[i];
    }
}

static void add_pending(struct reader *reader, size_t first, size_t count,
                        const uint64_t *entries) {
    const uint8_t *events = reader->cell_events;
    for (size_t i = 0; i < count; i++) {
        if (!entries[i])
            continue;
        struct pending_events pending = pending_events_in(entries[i]);
        if (!pending.count || pending.last_level > pending.count) {
            record_file_mark_damaged(reader->sums->file);
            continue;
        }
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

/* A running thread may move events from the pending words to the cells between the two reads, and
 * they would be missed or counted twice. So this reads again if a move has overlapped. */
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

/* The runtime counts each event twice: by block or cell, and in the bank's running totals. Once the
 * record is final the two must agree, but for the last epoch. A string instruction adds any number
 * of accesses to one and then to the other, and a thread may be killed in between, so the events
 * that those can cause are compared only if the process ended by itself with a single thread. */
static bool agrees_with_running_totals(const struct reader *reader, const struct bank_head *head) {
    const struct bank_sums *sums = reader->sums;
    if (!sums->file->is_final || sums->header.has_only_totals)
        return true;
    bool is_at_rest = sums->header.state == RECORD_FINISHED && sums->header.bank_count == 1;
    for (unsigned event = 0; event < EVENT_CYCLES; event++) {
        bool is_comparable =
            is_at_rest || event == EVENT_BI || (event == EVENT_IR && !reader->has_elements);
        if (is_comparable && !is_within(reader->totals[event] - head->totals[event], LARGEST_LAG))
            return false;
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
        !read_routes(reader))
        return false;
    uint64_t block_instructions = reader->totals[EVENT_IR];
    if (!read_cells(reader))
        return false;
    reader->has_elements = reader->totals[EVENT_IR] != block_instructions;
    if (!agrees_with_running_totals(reader, &head))
        record_file_mark_damaged(sums->file);
    uint64_t *reached = sums->reached[reader->bank.bank - sums->first_bank];
    memcpy(reached, reader->totals, sizeof *sums->reached);
    for (unsigned event = 0; event < EVENT_COUNT; event++) {
        bool is_running =
            event < RUNNING_EVENT_COUNT && (event >= CODE_EVENT_COUNT || header->has_only_totals);
        uint64_t running = is_running ? head.totals[event] : 0;
        if (!is_within(running, reader->limit)) {
            record_file_mark_damaged(sums->file);
            running = 0;
        }
        sums->totals[event] += running > reader->totals[event] ? running : reader->totals[event];
        if (event >= CODE_EVENT_COUNT && event < PROFILE_EVENT_COUNT)
            reached[event] = running;
    }
    return true;
}

static void add_open_waits(struct bank_sums *sums) {
    struct critical_path end = record_end_path(sums->file);
    for (uint32_t i = 0, count = record_thread_count(sums->record); i < count; i++) {
        struct record_thread thread = RECORD_COPY(sums->record->threads[i]);
        if (!thread.open_call.started_at || thread.bank < sums->first_bank ||
            thread.bank >= sums->end_bank || thread.open_call.arc >= sums->header.arc_count)
            continue;
        struct open_wait wait = {.arc = thread.open_call.arc};
        record_add_open_wait(sums->file, &end, &thread, wait.costs);
        for (unsigned event = 0; event < PROFILE_EVENT_COUNT; event++) {
            sums->totals[event] += wait.costs[event];
            sums->reached[thread.bank - sums->first_bank][event] += wait.costs[event];
        }
        ARRAY_PUSH(&sums->open_waits, wait);
    }
}

static void name_pair(uint8_t *events, enum event first, enum event second) {
    events[0] = first;
    events[1] = second;
}

/* Notes which event each of a block's cells counts. To avoid branches it names every column, and a
 * column that the row lacks is overwritten by the next one. */
static void name_cells(const struct bank_sums *sums, const struct record_block *block,
                       uint8_t *events) {
    const uint8_t *end = events + sums->header.cell_count;
    events += block->first_cell;
    if (sums->model != MODEL_COUNT)
        *events++ = EVENT_CYCLES;
    for (unsigned i = 0; i < block->instruction_count && events < end; i++) {
        struct record_instruction instruction =
            RECORD_COPY(sums->record->instructions[block->first_instruction + i]);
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

/* Without cycles few blocks have cells. A block has none if the next one's start at the same place.
 * This only saves work, so it may look at entries that are not checked. */
static bool may_have_cells(const struct bank_sums *sums, uint32_t id) {
    const struct record_block *block = &sums->record->blocks[id];
    return !block->is_prefix && (id + 1 == sums->header.block_count || block[1].is_prefix ||
                                 block[1].first_cell != block->first_cell);
}

static uint8_t *list_cell_events(const struct bank_sums *sums) {
    size_t count = sums->header.cell_count + LARGEST_ROW;
    uint8_t *events = memset(memory_resize(NULL, count, 1), NO_EVENT, count);
    struct record_block block;
    for (uint32_t id = 1; id < sums->header.block_count; id++)
        if (may_have_cells(sums, id) && bank_sums_block(sums, id, &block))
            name_cells(sums, &block, events);
    return events;
}

/* Each count is read before those of the tables that its entries refer to. */
static void read_counts(struct record_header *to, const struct record_header *from,
                        enum model model) {
    to->bank_count = record_published(&from->bank_count, RECORD_MAX_BANKS);
    to->route_count = record_published(&from->route_count, RECORD_MAX_ROUTES);
    to->arc_count = record_published(&from->arc_count, RECORD_MAX_ARCS);
    to->function_count = record_published(&from->function_count, RECORD_MAX_FUNCTIONS);
    to->block_count = record_published(&from->block_count, most_blocks(model));
    to->instruction_count = record_published(&from->instruction_count, RECORD_MAX_INSTRUCTIONS);
    to->cell_count = record_published(&from->cell_count, RECORD_MAX_CELLS);
    to->module_count = record_published(&from->module_count, RECORD_MAX_MODULES);
}

static uint64_t scale_limit(uint64_t limit, uint64_t factor) {
    const uint64_t most = UINT64_C(1) << 62;
    return limit < most / factor ? limit * factor : most;
}

void bank_sums_start(struct bank_sums *sums, const struct record_file *file, int bank) {
    CHECK(bank >= TALLY_ALL_BANKS && file->model <= MODEL_FAST);
    *sums = (struct bank_sums){
        .file = file, .record = file->record, .fd = file->fd, .model = file->model};
    read_counts(&sums->header, &file->record->header, file->model);
    if (bank == TALLY_ALL_BANKS) {
        sums->end_bank = sums->header.bank_count;
    } else if ((uint32_t)bank < sums->header.bank_count) {
        sums->first_bank = (uint32_t)bank;
        sums->end_bank = sums->first_bank + 1;
    }
    sums->limit = scale_limit(record_file_count_limit(file), sums->end_bank - sums->first_bank + 1);
    sums->header.has_only_totals = RECORD_COPY(file->record->header.has_only_totals);
    sums->header.state = RECORD_COPY(file->record->header.state);
    /* Of a process that was killed, the counters may know more than the running totals. */
    if (sums->header.has_only_totals && !file->record->sampling.watch_serial &&
        sums->header.state == RECORD_FINISHED)
        sums->header.block_count = sums->header.cell_count = sums->header.route_count = 0;
}

int bank_sums_read(struct bank_sums *sums) {
    const struct record_header *header = &sums->header;
    sums->counts = memory_allocate(header->block_count, sizeof *sums->counts);
    if (sums->model != MODEL_COUNT)
        sums->ticks = memory_allocate(header->block_count, sizeof *sums->ticks);
    sums->cells = memory_allocate(header->cell_count + LARGEST_ROW, sizeof *sums->cells);
    sums->passes = memory_allocate(header->route_count, sizeof *sums->passes);
    sums->reached = memory_allocate(sums->end_bank - sums->first_bank, sizeof *sums->reached);
    struct reader *reader = memory_resize(NULL, 1, sizeof *reader);
    reader->sums = sums;
    reader->limit = record_file_count_limit(sums->file);
    reader->tick_limit = scale_limit(reader->limit, TICK_LIMIT_FACTOR);
    reader->bank.fd = sums->fd;
    reader->cell_events = list_cell_events(sums);
    bool is_read = true;
    for (uint32_t bank = sums->first_bank; is_read && bank < sums->end_bank; bank++) {
        reader->bank.bank = bank;
        is_read = read_bank(reader);
    }
    if (sums->file->ended_at)
        add_open_waits(sums);
    free(reader->cell_events);
    free(reader);
    return is_read ? 0 : -EIO;
}

void bank_sums_free(struct bank_sums *sums) {
    free(sums->counts);
    free(sums->ticks);
    free(sums->cells);
    free(sums->passes);
    free(sums->reached);
    free(sums->arcs);
    ARRAY_FREE(&sums->extras);
    free(sums->extra_of);
    ARRAY_FREE(&sums->open_waits);
}
