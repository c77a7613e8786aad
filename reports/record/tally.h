/* Turns a record's raw counters into costs per instruction and per call.
 *
 * Works on a record at any moment, its process running or dead, and never writes to it. Calls that
 * are still open are closed in the result. Costs are indexed by enum event. */
#pragma once

#include "reports/record/record.h"

#include <stdbool.h>
#include <stddef.h>

struct record_file {
    int fd;
    struct record *record; /* the tables, mapped shared */
};

/* Maps the tables of a record and takes over the descriptor. Returns 0 or a negative errno. */
int record_file_open(struct record_file *file, int fd);
void record_file_close(struct record_file *file);

/* One of the header's counts, which the process may be raising, or may have scribbled on. */
static inline uint32_t record_published(const uint32_t *count, uint32_t limit) {
    uint32_t value = __atomic_load_n(count, __ATOMIC_ACQUIRE);
    return value < limit ? value : limit;
}

/* The range, or an empty one if a wild store of the guest has put it out of bounds. */
static inline struct record_text record_checked_text(struct record_text text) {
    bool fits = text.offset < RECORD_MAX_TEXT && text.size < RECORD_MAX_TEXT - text.offset;
    return fits ? text : (struct record_text){0};
}

/* The process's arguments with spaces between them, allocated. */
char *record_command_line(const struct record *record);

/* For sorting by a module or an object first, and then by address. */
static inline uint64_t place_key(uint32_t container, uint64_t address) {
    enum { ADDRESS_BITS = 47 };
    return ((uint64_t)container << ADDRESS_BITS) + address;
}

struct tally_place {
    uint32_t module;
    uint64_t address; /* in the process */
};

struct tally_instruction {
    uint64_t address; /* in the process */
    uint64_t costs[PROFILE_EVENT_COUNT];
};

struct tally_call {
    struct tally_place site, target;
    uint64_t count;
    /* Only the outermost activation of the target is charged, so the calls into a function add up
     * to its exact inclusive cost, recursion or not. */
    uint64_t costs[PROFILE_EVENT_COUNT];
};

struct tally_visitor {
    void *context;
    /* Gives each instruction that ran, some at a time, ordered by module and then by address. The
     * owners of folded code (record_python.h) follow, one at a time and in no order. */
    void (*instructions)(void *context, uint32_t module,
                         const struct tally_instruction *instructions, size_t count);
    /* After the instructions, in no order. A pair of places may come more than once. */
    void (*call)(void *context, const struct tally_call *call);
    uint64_t *totals; /* if not NULL, gets what tally_totals gives, which saves a second pass */
    struct tally_mark *since; /* if not NULL, gives only what is new, and moves it (mark.h) */
};

/* A bank belongs to a single thread if the run keeps threads apart. */
enum { TALLY_ALL_BANKS = -1 };

/* Returns 0 or a negative errno. */
int tally_visit(const struct record_file *file, int bank, const struct tally_visitor *visitor);

/* Every event's total. Exact once the process has ended, however it did. */
int tally_totals(const struct record_file *file, int bank, uint64_t totals[EVENT_COUNT]);
