/* The timing of an out-of-order core, one block at a time.
 *
 * The model takes operations in program order and works out when each is dispatched, starts, is
 * done and retires. Every advance of the retirement clock is charged to the instruction that caused
 * it, so instructions add up to the total. State must be zero-filled before core_init.
 *
 * Runs in the dispatcher, after each traced block that is timed. */
#pragma once

#include "tools/model/machine.h"

/* A block's accesses come in order of instruction, and within one its reads come first. An
 * instruction may have any number: the elements of a gather, or the lines of a string. */
struct core_access {
    uint64_t address;
    struct outcome outcome; /* from machine_access */
    uint16_t size;          /* 0 for a prefetch instruction, which has no outcome */
    uint8_t instruction;    /* its place in the block */
    uint8_t is_write;

    /* Filled in for reads, and zero until then. Times are in cycles. */
    uint8_t was_in_flight; /* an earlier miss had asked for the line, which was still to come */
    uint32_t weight;       /* from the address to the value */
    uint32_t latency;      /* from dispatch to the value */
};

/* One execution of a block. */
struct core_trace {
    const struct timing_op *ops; /* from timing_describe */
    unsigned op_count, instruction_count;
    struct core_access *accesses;
    unsigned access_count;
    const struct outcome *fetch_misses; /* the outcomes of machine_fetch that were not empty */
    unsigned fetch_miss_count;
    uint64_t end, next; /* the address that a call would return to, and the one that runs next */
    bool mispredicted;  /* by the machine's predictors */
};

/* Top-down: what the dispatch slots were spent on. In the order of EVENT_RETIRING and the rest. */
enum core_cause {
    CAUSE_RETIRING,
    CAUSE_BAD_SPECULATION,
    CAUSE_FRONT_END,
    CAUSE_MEMORY,
    CAUSE_CORE,
    CAUSE_COUNT
};

enum { CORE_STORE_BITS = 12, CORE_ARRIVAL_BITS = 8, CORE_PAIR_BITS = 8 };
enum { CORE_SETS = 64, CORE_CLASSES = 2 * TIMING_WIDE };

/* The queues are checked, and the window is kept, for so many operations at a time. */
enum { CORE_BATCH = 8 };
_Static_assert(CPU_MAX_WINDOW / CORE_BATCH < UINT8_MAX, "the window must fit its ring");

/* Times are in units of CPU_CYCLE. Their lowest bit says that a load decided them, which is how a
 * stall is blamed on memory. Durations are even, so that adding one keeps that bit. */
struct core {
    const struct cpu_model *cpu;
    uint64_t predicted, fetched, dispatched, retired;
    uint64_t spent[CAUSE_COUNT]; /* for the caller to take and clear */
    uint32_t slot_time;
    /* The dispatch time that a taken branch wastes, for a near target and for a far one. */
    uint32_t cut_times[2];
    uint32_t conflict_times[SOURCE_COUNT];
    uint32_t window_size, scheduler_size, store_queue_size;
    uint64_t slots_per_time;                        /* with 32 bits of fraction */
    uint32_t taken_times[TIMING_ENTERS_KERNEL + 1]; /* by enum timing_exit */
    uint32_t slot_count, waiter_count, store_count, miss_count, call_depth;
    uint16_t pair_count;
    bool was_mispredicted; /* the last block, as its trace said */
    bool saw_prefetch;     /* a prefetch instruction has run since core_resume */
    uint64_t miss_done;
    uint64_t far_miss_done; /* until then, a stall is blamed on memory */
    uint64_t walker;        /* when the next page walk can begin */
    uint64_t second_tlb;    /* and the next lookup in the second TLB */
    uint64_t addressed;     /* when all stores so far know their addresses */
    uint64_t committed;     /* stores reach the cache in order */
    struct core_access *next_access, *end_of_accesses; /* of the block being timed */
    uint64_t block_end;
    uint64_t registers[TIMING_REGISTER_LIMIT];
    uint64_t units[UNIT_COUNT];
    uint64_t channels[SOURCE_COUNT]; /* when each level can deliver its next line */
    uint64_t sets[CORE_SETS];        /* when each set of L1 can take its next line */

    /* By an operation's class. */
    uint32_t latencies[CORE_CLASSES], intervals[CORE_CLASSES], group_intervals[CORE_CLASSES];
    uint8_t unit_of[CORE_CLASSES], group_of[CORE_CLASSES];

    /* Rings that say when each entry of a queue falls free. */
    uint64_t window[UINT8_MAX + 1];
    uint64_t scheduler[CPU_MAX_QUEUE], miss_queue[CPU_MAX_QUEUE];
    uint64_t returns[CPU_MAX_RETURN_STACK];
    struct core_store {
        uint64_t ready; /* when it has its data */
        uint64_t done;  /* and its address too */
        uint64_t committed;
        uint32_t address;
        uint32_t basis; /* when its address registers were set, which tells their values apart */
        uint16_t size;
        uint8_t form, is_vector;
    } stores[CPU_MAX_QUEUE];
    uint8_t latest_stores[1 << CORE_STORE_BITS];
    struct core_pair {
        uint16_t expiry;  /* the value of pair_count at which this entry is evicted */
        uint8_t distance; /* in stores, from the load back to the one that fed it */
        uint8_t repeats;
    } pairs[1 << CORE_PAIR_BITS];
    struct core_arrival {
        uint64_t line, time;
    } arrivals[1 << CORE_ARRIVAL_BITS], prefetches[1 << CORE_ARRIVAL_BITS];
};

/* The CPU must outlive the core. */
void core_init(struct core *core, const struct cpu_model *cpu);

/* Call this after blocks have run untimed. The queues stay as full as they were, which is likelier
 * than empty: stores that miss take thousands of instructions to back up. */
void core_resume(struct core *core);

/* What one more line adds to a long string instruction, which only bandwidth limits. */
uint32_t core_streaming_time(const struct core *core, struct outcome outcome, bool is_write);

/* Sets each instruction's ticks, which replace the ticks of its outcomes, and returns their sum.
 * The array needs room for one more. */
uint64_t core_run(struct core *core, const struct core_trace *trace, uint32_t ticks[]);

/* Guesses the standing cost of a block that has not been timed. `serial_time` is for those of its
 * instructions that hold all others up. About one block in three ends in a far jump. */
static inline uint16_t core_guess_ticks(const struct cpu_model *cpu, unsigned instruction_count,
                                        uint64_t serial_time) {
    uint32_t slot_time = cpu->sharing_factor / cpu->issue_width;
    uint64_t time = instruction_count * slot_time * 3 / 2 + cpu->far_jump_time / 3 + serial_time;
    /* Generated code adds it as the upper half of a signed constant. */
    return time / CPU_TICK < INT16_MAX ? (uint16_t)(time / CPU_TICK) : INT16_MAX;
}
