/* Probes for code whose cost belongs to an owner that changes as it runs, as an interpreter's cost
 * belongs to a line of the script. Included by isa.h; other code pays nothing for them.
 *
 * The meter runs while such code does, and the tool empties it whenever the owner changes. Calls
 * out of that code are charged to an arc that depends on the owner. */
#pragma once

#include "isa/hash.h"

#include <stdbool.h>
#include <stdint.h>

enum { ISA_METER_WORDS = 4, ISA_METER_ARCS = 1 << 12 };

struct isa_thread;
struct isa_edge;
struct isa_instruction;

/* A watched store that writes low <= value < low + span through this base changes nothing. */
struct isa_watch {
    uint64_t base;
    uint32_t low, span;
    uint64_t owner; /* from isa_owner */
};

/* They run on the probe stack, and may push and pop frames. */
struct isa_meter_hooks {
    /* Before a watched store. Its block has already added the last two to the totals. */
    void (*store)(struct isa_thread *thread, uint64_t base, uint32_t value,
                  uint64_t first_increment, uint64_t second_increment);
    /* On entry to a function, with its first two arguments. */
    void (*enter)(struct isa_thread *thread, uint64_t first, uint64_t second, uint32_t site);
    /* Must put the owner's arc to the function into its slot. */
    void (*find_arc)(struct isa_thread *thread, uint32_t function);
    void (*below_floor)(struct isa_thread *thread);
    void (*leave)(struct isa_thread *thread);
};

struct isa_meter {
    /* The packed totals are subtracted when the meter starts and added when it stops. */
    _Alignas(64) uint64_t amounts[ISA_METER_WORDS];
    struct isa_watch watch;
    const void *floor; /* the owner holds until this frame has been popped */
    bool is_running;
    struct isa_meter_hooks hooks;
    _Alignas(16) struct isa_arc_slot {
        uint64_t key;
        uint32_t arc;
    } arcs[ISA_METER_ARCS];
};

/* An owner is any number but 0, with a hash of it below. */
static inline uint64_t isa_owner(uint32_t number) {
    return (uint64_t)number << 32 | (number * GOLDEN_RATIO_32 >> 20) * sizeof(struct isa_arc_slot);
}

static inline uint32_t isa_owner_number(uint64_t owner) {
    return (uint32_t)(owner >> 32);
}

/* An arc's key is its owner exclusive-or this. Functions are multiples of 8. */
static inline int32_t isa_function_key(uint32_t function) {
    return (int32_t)(function / 8 * GOLDEN_RATIO_32 * (uint32_t)sizeof(struct isa_arc_slot));
}

static inline struct isa_arc_slot *isa_arc_slot(struct isa_meter *meter, uint64_t key) {
    return &meter->arcs[key / sizeof(struct isa_arc_slot) % ISA_METER_ARCS];
}

/* What a block does. A traced one only notes a watched store's value, after its address. */
struct isa_meter_plan {
    bool stops;         /* at its return */
    bool calls_leave;   /* likewise */
    uint8_t store_size; /* 0, or it watches stores of a register to base + store_offset */
    int32_t store_offset;
};

bool isa_is_watched(const struct isa_instruction *instruction, const struct isa_meter_plan *plan);

/* The address that an instruction calls, jumps to or puts in a register, or 0. */
uint64_t isa_named_address(const struct isa_instruction *instruction);

/* Pieces of an edge. `words` of the totals are in use. */

/* Also calls below_floor if the top frame is. */
void isa_emit_meter_start(struct isa_edge *edge, unsigned words);
void isa_emit_meter_stop(struct isa_edge *edge, unsigned words);
/* Calls the enter hook, always or only if the meter is not running. */
void isa_emit_enter_hook(struct isa_edge *edge, bool always, uint32_t site);
/* Finds the owner's arc, for a call that is emitted next with ISA_OWNERS_ARC. */
void isa_emit_owners_arc(struct isa_edge *edge, uint32_t function);
enum { ISA_OWNERS_ARC = 1 };
