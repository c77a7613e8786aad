/* Banks are read with pread, and only where the file has data, so holes stay holes. */
#include "reports/bank_sums.h"

#include <errno.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CHUNK_SIZE = 1 << 16, LARGEST_ROW = 16, NO_EVENT = EVENT_COUNT };

enum { OPERAND_KINDS = 64 };

/* Executions, by what is constant about an instruction. */
struct kinds {
    uint64_t by_flags[UINT8_MAX + 1], by_operands[OPERAND_KINDS];
};

struct reader {
    struct bank_sums *sums;
    int fd;
    uint64_t bank;                    /* its offset in the file */
    uint64_t totals[EVENT_COUNT + 1]; /* of this bank; the last is for cells that are no event's */
    uint8_t *cell_events;
    uint64_t chunk[CHUNK_SIZE / sizeof(uint64_t)], pending[CHUNK_SIZE / sizeof(uint64_t) / 2];
};

typedef void entry_adder(struct reader *reader, size_t first, size_t count,
                         const uint64_t *entries);

static bool read_at(const struct reader *reader, void *to, size_t size, uint64_t offset) {
    return pread(reader->fd, to, size, (off_t)(reader->bank + offset)) == (ssize_t)size;
}

/* The first entry of an array, from this one on, that is not in a hole; or more than any. */
static size_t next_with_data(const struct reader *reader, uint64_t offset, size_t entry_size,
                             size_t first) {
    off_t data = lseek(reader->fd, (off_t)(reader->bank + offset + first * entry_size), SEEK_DATA);
    if (data < 0)
        return errno == ENXIO ? UINT32_MAX : first;
    return (data - reader->bank - offset) / entry_size;
}

/* Passes the entries of an array to a function, a chunk at a time, skipping holes. */
static int read_array(struct reader *reader, uint64_t offset, size_t entry_size, size_t count,
                      entry_adder *add) {
    for (size_t first = 0; first < count;) {
        first = next_with_data(reader, offset, entry_size, first);
        if (first >= count)
            break;
        size_t taken =
            count - first < CHUNK_SIZE / entry_size ? count - first : CHUNK_SIZE / entry_size;
        if (!read_at(reader, reader->chunk, taken * entry_size, offset + first * entry_size))
            return -EIO;
        add(reader, first, taken, reader->chunk);
        first += taken;
    }
    return 0;
}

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

static void add_counters(struct reader *reader, size_t first, size_t count,
                         const uint64_t *entries) {
    struct bank_sums *sums = reader->sums;
    struct kinds kinds = {0};
    uint64_t flops = 0;
    for (size_t i = 0; i < count; i++) {
        const uint64_t *counter = &entries[counter_index(sums->model, i)];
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

static void add_arcs(struct reader *reader, size_t first, size_t count, const uint64_t *entries) {
    static const uint64_t nothing[PACKED_WORDS];
    const struct bank_arc *arcs = (const struct bank_arc *)entries;
    for (size_t i = 0; i < count; i++) {
        reader->sums->arcs[first + i].count += arcs[i].count;
        add_packed(reader->sums->arcs[first + i].costs, arcs[i].packed, nothing);
    }
}

static void add_arc_costs(struct reader *reader, size_t first, size_t count,
                          const uint64_t *entries) {
    for (size_t i = 0; i < count; i++)
        for (unsigned event = 0; event < PROFILE_EVENT_COUNT; event++)
            reader->sums->arcs[first + i].costs[event] += *entries++;
}

/* The start of struct record_bank. */
struct bank_head {
    uint64_t top, base, guard;
    uint64_t totals[RUNNING_EVENT_COUNT], epoch_start[PACKED_WORDS];
};
_Static_assert(offsetof(struct bank_head, epoch_start) == offsetof(struct record_bank, epoch_start),
               "head");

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
        if (!read_at(reader, &before, sizeof before, MOVES) ||
            !read_at(reader, reader->chunk, count * sizeof(uint64_t),
                     offsetof(struct record_bank, cells) + first * sizeof(uint64_t)) ||
            !read_at(reader, reader->pending, (count + 1) / 2 * sizeof(uint64_t),
                     offsetof(struct record_bank, pending) + first / 2 * sizeof(uint64_t)) ||
            !read_at(reader, &after, sizeof after, MOVES))
            return false;
    return true;
}

static int read_cells(struct reader *reader) {
    enum { CHUNK_CELLS = CHUNK_SIZE / sizeof(uint64_t) };
    size_t count = reader->sums->header.cell_count;
    for (size_t first = 0; first < count; first += CHUNK_CELLS) {
        size_t pending = 2 * next_with_data(reader, offsetof(struct record_bank, pending),
                                            sizeof(uint64_t), first / 2);
        first =
            next_with_data(reader, offsetof(struct record_bank, cells), sizeof(uint64_t), first);
        first = (pending < first ? pending : first) & ~(size_t)1;
        if (first >= count)
            break;
        size_t taken = count - first < CHUNK_CELLS ? count - first : CHUNK_CELLS;
        if (!read_cells_and_pending(reader, first, taken))
            return -EIO;
        add_cells(reader, first, taken, reader->chunk);
        add_pending(reader, first / 2, (taken + 1) / 2, reader->pending);
    }
    return 0;
}

static void close_call(struct reader *reader, const struct bank_head *head,
                       struct bank_frame frame) {
    uint64_t entry[PROFILE_EVENT_COUNT];
    if (frame.marks & FRAME_OUTERMOST) {
        if (!read_at(reader, entry, sizeof entry,
                     offsetof(struct record_bank, entry_totals) +
                         function_index(&frame) * sizeof entry))
            return;
    } else {
        if (reader->sums->model == MODEL_COUNT)
            frame.totals[2] = frame.totals[3] = 0;
        memcpy(entry, head->totals, sizeof entry);
        add_packed(entry, frame.totals, head->epoch_start);
    }
    for (unsigned event = 0; event < PROFILE_EVENT_COUNT; event++)
        if (reader->totals[event] > entry[event])
            reader->sums->arcs[arc_index(&frame)].costs[event] +=
                reader->totals[event] - entry[event];
}

/* The bank's totals, which follow from its counters, are where a dead thread got to. */
static int close_open_calls(struct reader *reader, const struct bank_head *head) {
    const struct record_header *header = &reader->sums->header;
    enum {
        CAPACITY = RECORD_MAX_FRAMES + FRAME_HEADROOM,
        BATCH = CHUNK_SIZE / sizeof(struct bank_frame)
    };
    uint64_t depth = (head->base - head->top) / sizeof(struct bank_frame);
    if (!depth || depth > CAPACITY)
        return 0;
    bool *is_open = calloc(header->function_count + 1, sizeof *is_open);
    if (!is_open)
        return -ENOMEM;
    const struct bank_frame *frames = (const struct bank_frame *)reader->chunk;
    for (uint64_t done = 0, taken; done < depth; done += taken) {
        taken = depth - done < BATCH ? depth - done : BATCH;
        if (!read_at(reader, reader->chunk, taken * sizeof *frames,
                     offsetof(struct record_bank, frames) +
                         (CAPACITY - done - taken) * sizeof *frames))
            break;
        for (const struct bank_frame *frame = frames + taken; frame-- > frames;) {
            if (arc_index(frame) >= header->arc_count ||
                function_index(frame) >= header->function_count)
                continue;
            reader->sums->arcs[arc_index(frame)].count++;
            if (!is_open[function_index(frame)])
                close_call(reader, head, *frame);
            is_open[function_index(frame)] = true;
        }
    }
    free(is_open);
    return 0;
}

static int read_bank(struct reader *reader, uint32_t bank) {
    struct bank_sums *sums = reader->sums;
    const struct record_header *header = &sums->header;
    struct bank_head head;
    reader->bank = RECORD_BANK_OFFSET(bank);
    memset(reader->totals, 0, sizeof reader->totals);
    int error = read_at(reader, &head, sizeof head, 0) ? 0 : -EIO;
    error = error ? error
                  : read_array(reader, offsetof(struct record_bank, counters),
                               counter_index(sums->model, 1) * sizeof(uint64_t),
                               header->block_count, add_counters);
    error = error ? error : read_cells(reader);
    if (sums->arcs) {
        error = error ? error
                      : read_array(reader, offsetof(struct record_bank, arcs),
                                   sizeof(struct bank_arc), header->arc_count, add_arcs);
        error = error ? error
                      : read_array(reader, offsetof(struct record_bank, arc_costs),
                                   sizeof sums->arcs->costs, header->arc_count, add_arc_costs);
        error = error ? error : close_open_calls(reader, &head);
    }
    for (unsigned event = 0; !error && event < EVENT_COUNT; event++) {
        bool is_running = event < RUNNING_EVENT_COUNT &&
                          (event >= PROFILE_EVENT_COUNT || header->has_only_totals);
        uint64_t running = is_running ? head.totals[event] : 0;
        sums->totals[event] += running > reader->totals[event] ? running : reader->totals[event];
    }
    return error;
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

void bank_sums_start(struct bank_sums *sums, const struct record_file *file) {
    *sums = (struct bank_sums){.record = file->record, .model = file->record->header.model};
    read_counts(&sums->header, &file->record->header);
    sums->header.has_only_totals = file->record->header.has_only_totals;
    /* Of a process that was killed, the counters may know more than the running totals. */
    if (sums->header.has_only_totals && !file->record->sampling.watch_serial &&
        file->record->header.state == RECORD_FINISHED)
        sums->header.block_count = sums->header.cell_count = 0;
}

int bank_sums_read(struct bank_sums *sums, const struct record_file *file, int bank,
                   bool with_arcs) {
    const struct record_header *header = &sums->header;
    sums->counts = calloc(header->block_count + 1, sizeof *sums->counts);
    sums->ticks = calloc(header->block_count + 1, sizeof *sums->ticks);
    sums->cells = calloc(header->cell_count + LARGEST_ROW, sizeof *sums->cells);
    sums->arcs = with_arcs ? calloc(header->arc_count + 1, sizeof *sums->arcs) : NULL;
    struct reader *reader = malloc(sizeof *reader);
    uint8_t *cell_events = malloc(header->cell_count + LARGEST_ROW);
    int error = sums->counts && sums->ticks && sums->cells && (sums->arcs || !with_arcs) &&
                        reader && cell_events
                    ? 0
                    : -ENOMEM;
    if (!error) {
        *reader = (struct reader){.sums = sums, .fd = file->fd, .cell_events = cell_events};
        memset(cell_events, NO_EVENT, header->cell_count + LARGEST_ROW);
        for (const struct record_block *block = file->record->blocks + 1;
             block < file->record->blocks + header->block_count; block++)
            if (may_have_cells(sums, block) && bank_sums_block_is_sound(sums, block))
                name_cells(sums, block, cell_events);
    }
    for (uint32_t i = 0; !error && i < header->bank_count; i++)
        if (bank == TALLY_ALL_BANKS || (uint32_t)bank == i)
            error = read_bank(reader, i);
    free(cell_events);
    free(reader);
    return error;
}

void bank_sums_free(struct bank_sums *sums) {
    free(sums->counts);
    free(sums->ticks);
    free(sums->cells);
    free(sums->arcs);
}
