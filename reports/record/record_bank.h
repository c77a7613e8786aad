/* A counter bank: the part of a record that one thread writes, without locks.
 *
 * Running totals are kept packed, in 16-bit fields, so that a block adds to four of them at once
 * and a call saves them in a few words. Before a field can overflow the epoch ends: the packed
 * totals are added to the wide ones and start again, and each function that is still open has its
 * wide totals at entry noted. */
#pragma once

#include "reports/record/record.h"

#include <stdbool.h>

enum { PACKED_WORDS = 4, FIELD_BITS = 16, FRAME_HEADROOM = 1 << 17 };
enum { GAP_COUNTER = 2, BLOCKS_PER_MARK = 8, HEAT_COUNTERS = RECORD_MAX_BLOCKS / 2 };

/* Event, word, field. Cycles take the three upper fields of their word. */
/* clang-format off */
#define PACKED_FIELDS(X) \
    X(IR, 0, 0) \
    X(DR, 0, 1) \
    X(DW, 0, 2) \
    X(BC, 0, 3) \
    X(BI, 1, 0) \
    X(I1MR, 2, 0) \
    X(D1MR, 2, 1) \
    X(D1MW, 2, 2) \
    X(BCM, 2, 3) \
    X(ILMR, 3, 0) \
    X(DLMR, 3, 1) \
    X(DLMW, 3, 2) \
    X(BIM, 3, 3)
/* clang-format on */

/* Adds the difference of two sets of packed totals to wide ones. */
static inline void add_packed(uint64_t *totals, const uint64_t *later, const uint64_t *earlier) {
#define ADD_FIELD(event, word, field) \
    totals[EVENT_##event] += (uint16_t)((later[word] - earlier[word]) >> (field)*FIELD_BITS);
    PACKED_FIELDS(ADD_FIELD)
#undef ADD_FIELD
    totals[EVENT_CYCLES] += (later[1] - earlier[1]) >> FIELD_BITS;
}

enum frame_mark {
    FRAME_AGED = 1 << 0,            /* it is from an earlier epoch */
    FRAME_OUTERMOST = 1 << 1,       /* aged, and its function's entry_totals are its own */
    FRAME_RESOLVER = 1 << 2,        /* the dynamic linker, binding a symbol for the caller */
    FRAME_STAND_IN = 1 << 3,        /* for a saved frame; see tools/sim/calls/switching.h */
    FRAME_FIRST_EVALUATED = 1 << 4, /* Python's; the native call that evaluates it has no frame */
    FRAME_OFFERS = 1 << 5, /* it was made on another stack, and a copy of its callers is saved */
    FRAME_FIRST_OF_FUNCTION = 1 << 6, /* no caller had its function, when it was last saved */
    FRAME_RESUMED = 1 << 7,           /* it has come from a saved stack */
    /* These are not saved with a frame. */
    FRAME_PASSING_MARKS = FRAME_AGED | FRAME_OUTERMOST | FRAME_OFFERS | FRAME_FIRST_OF_FUNCTION,
};

/* An open call. Generated code pushes these, so the layout is that of struct isa_frame. */
struct bank_frame {
    uint64_t totals[PACKED_WORDS];
    uint64_t function; /* offset in the bank, as is arc */
    uint64_t stack_pointer, return_address;
    const void *landing;
    uint32_t arc, marks;
};

struct bank_arc {
    uint64_t count; /* of calls that have returned */
    uint64_t packed[PACKED_WORDS];
};

/* The costs of an arc beside its packed ones. Few arcs have any, and each page that a bank touches
 * costs a fault, so these are handed out as they are needed. */
struct bank_wide_arc {
    uint64_t arc;
    uint64_t costs[PROFILE_EVENT_COUNT];
};

struct bank_function {
    uint32_t open_calls;
    uint32_t has_entry_totals;
};

/* Misses and mispredicts wait in one word for each cell that counts them, so that a slow path adds
 * to a single place. They move to their cells when the word turns negative. No two such cells are
 * neighbours, so there are half as many words. */
enum { PENDING_LAST_LEVEL_SHIFT = 32, PENDING_COUNT_SHIFT = 48 };

struct pending_events {
    uint64_t count, last_level, ticks;
};

static inline struct pending_events pending_events_in(uint64_t word) {
    return (struct pending_events){word >> PENDING_COUNT_SHIFT,
                                   (uint16_t)(word >> PENDING_LAST_LEVEL_SHIFT), (uint32_t)word};
}

enum { BANK_DATA_SIZE = 9 << 18 };

struct record_bank {
    struct bank_frame *top;  /* these two are addresses in the process */
    struct bank_frame *base; /* a frame that no return matches, below all the others */
    uint64_t guard;          /* see isa_guard; all ones makes the thread look at its orders */
    uint64_t totals[RUNNING_EVENT_COUNT]; /* when the epoch began; THREAD_EVENTS are current */
    uint64_t epoch_start[PACKED_WORDS];   /* the packed totals at that time */
    uint64_t wide_arc_count;
    uint64_t moves; /* of pending events, counted as each begins and ends */
    uint64_t floor; /* code that does not count, and so ends no epoch, leaves if top is below it */

    /* A count for each block. With cycles, each is followed by a signed correction to the block's
     * base_ticks, shifted by FIELD_BITS. Under MODEL_FAST a second such pair, at GAP_COUNTER, is
     * for the gaps between bursts, and has the whole cost in place of a correction. */
    _Alignas(64) uint64_t counters[2 * RECORD_MAX_BLOCKS];
    /* The times that a route has run and gone no further. Its blocks have not counted those. */
    uint64_t route_counters[RECORD_MAX_ROUTES];
    /* Executions that are not to be counted. They only guide the layout, so blocks may share. */
    uint64_t heat[HEAT_COUNTERS];
    /* Under MODEL_FAST, a block sets its group's mark when it runs outside a gap. */
    uint8_t ran_marks[RECORD_MAX_BLOCKS / BLOCKS_PER_MARK];
    uint64_t cells[RECORD_MAX_CELLS];
    uint64_t pending[RECORD_MAX_CELLS / 2];
    struct bank_arc arcs[RECORD_MAX_ARCS];
    uint32_t wide_arc_of[RECORD_MAX_ARCS]; /* an index into wide_arcs plus one, or 0 */
    struct bank_wide_arc wide_arcs[RECORD_MAX_ARCS];
    struct bank_function functions[RECORD_MAX_FUNCTIONS];
    uint64_t entry_totals[RECORD_MAX_FUNCTIONS][PROFILE_EVENT_COUNT];
    _Alignas(4096) unsigned char data[BANK_DATA_SIZE];                /* see record_data.h */
    struct bank_frame frames[RECORD_MAX_FRAMES + FRAME_HEADROOM + 1]; /* the last is the base */
};

_Static_assert(sizeof(struct record_bank) < RECORD_BANK_SIZE, "a bank fits its part of the file");
_Static_assert(sizeof(struct record) <= RECORD_BANK_OFFSET(0), "the tables come first");

static inline uint32_t counter_index(enum model model, uint32_t block) {
    return model == MODEL_COUNT ? block : model == MODEL_FAST ? 4 * block : 2 * block;
}

/* How many blocks have room for their counters. */
static inline uint32_t most_blocks(enum model model) {
    return model == MODEL_FAST ? RECORD_MAX_BLOCKS / 2 : RECORD_MAX_BLOCKS;
}

static inline uint32_t arc_index(const struct bank_frame *frame) {
    return (frame->arc - __builtin_offsetof(struct record_bank, arcs)) / sizeof(struct bank_arc);
}

/* For the bank's own thread. A stray store of the guest's may have hit the indices. */
static inline uint64_t *bank_wide_costs(struct record_bank *bank, uint32_t arc) {
    if (!bank->wide_arc_of[arc]) {
        uint64_t count = bank->wide_arc_count % RECORD_MAX_ARCS;
        bank->wide_arcs[count].arc = arc;
        __atomic_store_n(&bank->wide_arc_count, count + 1, __ATOMIC_RELEASE);
        bank->wide_arc_of[arc] = (uint32_t)count + 1;
    }
    return bank->wide_arcs[(bank->wide_arc_of[arc] - 1) % RECORD_MAX_ARCS].costs;
}

static inline uint32_t function_index(const struct bank_frame *frame) {
    return (frame->function - __builtin_offsetof(struct record_bank, functions)) /
           sizeof(struct bank_function);
}

/* Cells hold what does not follow from a block's count. With cycles, a block's first cell has the
 * ticks, which may be negative, that its count times its present cost does not account for. Then
 * each instruction has a row, laid out here. A pair is first-level misses, then last-level ones. */
struct cell_row {
    uint8_t size;
    uint8_t fetch, reads, writes; /* offsets of pairs; the ticks are at 0 */
    uint8_t mispredicts;
    uint8_t elements; /* Dr, Dw, and more Ir and Bc, of a RECORD_VARIABLE instruction */
};

static inline struct cell_row cell_row(enum model model, struct record_instruction instruction) {
    bool is_variable = instruction.flags & RECORD_VARIABLE;
    struct cell_row row = {0};
    if (model != MODEL_COUNT) {
        row.fetch = 1;
        row.reads = row.fetch + (instruction.flags & RECORD_ENTERS_LINE ? 2 : 0);
        row.writes = row.reads + (instruction.reads || is_variable ? 2 : 0);
        row.mispredicts = row.writes + (instruction.writes || is_variable ? 2 : 0);
        row.elements =
            row.mispredicts + (instruction.flags & (RECORD_CONDITIONAL | RECORD_INDIRECT) ? 1 : 0);
    }
    row.size = row.elements + (is_variable ? 4 : 0);
    return row;
}
