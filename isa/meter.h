/* The meter: probes for code whose cost belongs to something other than that code. An interpreter's
 * cost, for one, belongs to the line of the script that it is running. Whatever is being charged is
 * called the owner. This is part of isa.h, and other code pays nothing for it.
 *
 * The meter is a second set of packed totals, which advances only while such code runs. Whenever
 * the owner changes, the tool charges the meter's contents to the old owner and empties it. The
 * tool learns of a change by watching the store with which the interpreter records its position. A
 * call out of metered code is charged to an arc from the owner, so that arc is looked up as the
 * call is made. */
#pragma once

#include "isa/hash.h"

#include <stdbool.h>
#include <stdint.h>

enum { ISA_METER_WORDS = 4, ISA_METER_ARCS = 1 << 12 };

struct isa_thread;
struct isa_block;
struct isa_edge;
struct isa_instruction;

/* The positions that belong to the present owner. A watched store calls no hook if its base
 * register equals `base`, and low <= value < low + span. */
struct isa_watch {
    uint64_t base;
    uint32_t low, span;
    uint64_t owner; /* from isa_owner */
};

/* The tool's hooks. They run on the probe stack, and may push and pop frames. */
struct isa_meter_hooks {
    /* Called before a watched store that may change the owner. The increments are what the store's
     * block has already added to the first two words of the totals. */
    void (*store)(struct isa_thread *thread, uint64_t base, uint32_t value,
                  uint64_t first_increment, uint64_t second_increment);
    /* Called on entry to a function, with that function's first two arguments. */
    void (*enter)(struct isa_thread *thread, uint64_t first, uint64_t second, uint32_t site);
    /* Called when the table of arcs lacks the owner's arc to this function. It must put that arc
     * into its slot. */
    void (*find_arc)(struct isa_thread *thread, uint32_t function);
    /* Called when the meter starts and the frame `floor` has been popped, so that the owner is out
     * of date. */
    void (*below_floor)(struct isa_thread *thread);
    /* Called at the return of a block whose plan has calls_leave. */
    void (*leave)(struct isa_thread *thread);
};

struct isa_meter {
    /* The packed totals are subtracted when the meter starts and added when it stops. */
    _Alignas(64) uint64_t amounts[ISA_METER_WORDS];
    struct isa_watch watch;
    const void *floor; /* the owner holds until this frame has been popped */
    bool is_running;
    struct isa_meter_hooks hooks;
    /* A direct-mapped cache from an owner and a function to their arc's bank offset. */
    _Alignas(16) struct isa_arc_slot {
        uint64_t key;
        uint32_t arc;
    } arcs[ISA_METER_ARCS];
};

/* Makes an owner from any number but 0. The number goes in the upper half. The lower half is a hash
 * of it, scaled to a byte offset in the table of arcs, so that generated code need not hash. */
static inline uint64_t isa_owner(uint32_t number) {
    return (uint64_t)number << 32 | (number * GOLDEN_RATIO_32 >> 20) * sizeof(struct isa_arc_slot);
}

static inline uint32_t isa_owner_number(uint64_t owner) {
    return (uint32_t)(owner >> 32);
}

/* The key of an arc is its owner XORed with this. A function is named by its bank offset, which is
 * a multiple of 8. */
static inline int32_t isa_function_key(uint32_t function) {
    return (int32_t)(function / 8 * GOLDEN_RATIO_32 * (uint32_t)sizeof(struct isa_arc_slot));
}

static inline struct isa_arc_slot *isa_arc_slot(struct isa_meter *meter, uint64_t key) {
    return &meter->arcs[key / sizeof(struct isa_arc_slot) % ISA_METER_ARCS];
}

/* What a block does for the meter. A traced block calls no hook: it only notes a watched store's
 * value, in the lower half of the slot after the store's address. If the store is one of a pair,
 * the upper half says how far it lies from that address. */
struct isa_meter_plan {
    bool stops;       /* its return stops the meter */
    bool calls_leave; /* its return calls the leave hook */
    /* If this is not 0, the block watches each store of this size from a register to base +
     * store_offset. */
    uint8_t store_size;
    int32_t store_offset;
};

bool isa_is_watched(const struct isa_instruction *instruction, const struct isa_meter_plan *plan);

/* The address that a block's instruction calls, jumps to or puts in a register, or 0. */
uint64_t isa_named_address(const struct isa_block *block, unsigned index);

/* The rest are pieces of an edge. `words` says how many words of the totals are in use. */

/* Starts the meter, and calls below_floor if the frame `floor` has been popped. */
void isa_emit_meter_start(struct isa_edge *edge, unsigned words);
void isa_emit_meter_stop(struct isa_edge *edge, unsigned words);
/* Calls the enter hook, always or only if the meter is not running. */
void isa_emit_enter_hook(struct isa_edge *edge, bool always, uint32_t site);
/* Finds the owner's arc, for a call that is emitted next with ISA_OWNERS_ARC. */
void isa_emit_owners_arc(struct isa_edge *edge, uint32_t function);
enum { ISA_OWNERS_ARC = 1 };
