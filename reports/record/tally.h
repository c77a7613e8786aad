/* Turns a record's raw counters into costs per instruction and per call.
 *
 * Works on a record at any moment, its process running or dead, and never writes to it. Calls that
 * are still open are closed in the result. Values that cannot be true are left out, and the record
 * is then marked as damaged. Costs are indexed by enum event. */
#pragma once

#include "reports/record/record_file.h"
#include "reports/record/record_jumps.h"

#include <stdbool.h>
#include <stddef.h>

/* For sorting by a module or an object first, and then by address. */
static inline uint64_t place_key(uint32_t container, uint64_t address) {
    enum { ADDRESS_BITS = 48 };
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
    enum jump_kind jump; /* if it is a jump and no call */
};

struct tally_visitor {
    void *context;
    /* Gives each instruction that ran, some at a time, ordered by module and then by address. The
     * owners of folded code (record_python.h) follow, one at a time and in no order, and then the
     * instructions that had the kernel do something come again, with only those costs. */
    void (*instructions)(void *context, uint32_t module,
                         const struct tally_instruction *instructions, size_t count);
    /* In no order, and a pair of places may come more than once. If `takes_calls_meanwhile`, they
     * may come on another thread while the instructions do. */
    void (*call)(void *context, const struct tally_call *call);
    uint64_t *totals; /* if not NULL, gets what tally_totals gives, which saves a second pass */
    struct tally_mark *since; /* if not NULL, gives only what is new, and moves it (mark.h) */
    /* If not NULL, a bound on each event's sum over the instructions of several tallies, which
     * starts at 0. Instructions that would make it overflow are left out, so those sums fit in 64
     * bits. */
    uint64_t *cost_so_far;
    /* If not NULL, the kernel's costs are added here too, by system call (record_kernel.h). */
    uint64_t (*by_kernel_entry)[PROFILE_EVENT_COUNT];
    bool takes_calls_meanwhile;
};

/* A bank belongs to a single thread if the run keeps threads apart. */
enum { TALLY_ALL_BANKS = -1 };

/* Returns 0 or a negative errno. */
int tally_visit(const struct record_file *file, int bank, const struct tally_visitor *visitor);

/* Every event's total. Exact once the process has ended, however it did. */
int tally_totals(const struct record_file *file, int bank, uint64_t totals[EVENT_COUNT]);
