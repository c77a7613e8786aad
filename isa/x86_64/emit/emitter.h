/* Tracks where the guest's registers and flags are while a block is being emitted.
 *
 * Generated code steals a few registers for itself, and the guest's values of those live in memory.
 * An instruction that reads one has it loaded first. One that writes one makes it dirty, and it is
 * stored only when the register is needed or the block ends. A fault meanwhile finds the value
 * through the instruction's mark. The flags move between the real flags and memory only when they
 * must. */
#pragma once

#include "isa/x86_64/emit/routines.h"

struct emitter {
    uint8_t *p;
    struct isa_code *code;
    const struct isa_block_plan *plan;
    unsigned flags;    /* enum isa_flags */
    unsigned loaded;   /* the stolen registers that hold the guest's values */
    unsigned dirty;    /* those of them whose values are not in memory yet */
    bool totals_saved; /* r11 is not the totals */
    bool stores_late;  /* no register is dirty without this, as probes would soon take it */
};

/* An isa_translation's `held` has the last three of those. r8 is never among them, so its bit
 * stands for totals_saved. */
enum { HELD_TOTALS_SAVED = STOLEN_BIT(X86_R8), HELD_DIRTY_SHIFT = 4 };

static inline uint8_t held_by(const struct emitter *e) {
    return e->loaded | e->dirty << HELD_DIRTY_SHIFT | (e->totals_saved ? HELD_TOTALS_SAVED : 0);
}

static inline void take_over(struct emitter *e, uint8_t held) {
    e->loaded = held % (1U << HELD_DIRTY_SHIFT) & ~HELD_TOTALS_SAVED;
    e->dirty = held >> HELD_DIRTY_SHIFT;
    e->totals_saved = held & HELD_TOTALS_SAVED;
}

#define STEP static inline __attribute__((always_inline)) void

static inline struct address home_of(unsigned reg) {
    return in_thread(offsetof(struct isa_thread, registers.general) + reg * sizeof(uint64_t));
}

static inline uint8_t *store_at_homes(uint8_t *p, unsigned registers) {
    for (; registers; registers &= registers - 1) {
        unsigned reg = X86_R8 + __builtin_ctz(registers);
        p = store(p, home_of(reg), reg);
    }
    return p;
}

/* Stores those of these registers that are dirty. */
STEP clean(struct emitter *e, unsigned registers) {
    if (e->dirty & registers)
        e->p = store_at_homes(e->p, e->dirty & registers);
    e->dirty &= ~registers;
}

STEP clean_all(struct emitter *e) {
    clean(e, e->dirty);
}

STEP take_scratch(struct emitter *e, unsigned reg) {
    RUNTIME_CHECK(!(e->dirty & STOLEN_BIT(reg)));
    e->loaded &= ~STOLEN_BIT(reg);
}

STEP free_r11(struct emitter *e) {
    if (!e->totals_saved && e->plan->counts) /* otherwise memory is up to date */
        e->p = store(e->p, THREAD(totals), X86_R11);
    e->totals_saved = true;
}

STEP free_r8(struct emitter *e) {
    if (emitting.has_cycles)
        e->p = store(e->p, THREAD(totals[1]), X86_R8);
    emitting.has_cycles = false;
}

static inline bool has_saved_cycles(void) {
    return emitting.convention == X86_CYCLES_IN_R8 && !emitting.has_cycles;
}

/* Puts our own values back in r8 and r11, if the guest's had taken their place. */
STEP regain_registers(struct emitter *e) {
    clean_all(e);
    if (has_saved_cycles()) {
        e->p = load(e->p, X86_R8, THREAD(totals[1]));
        emitting.has_cycles = true;
        take_scratch(e, X86_R8);
    } else if (emitting.convention == X86_THROUGH_R8 && !emitting.has_base) {
        e->p = load(e->p, X86_R8, THREAD(anchor.base));
        emitting.has_base = true;
        take_scratch(e, X86_R8);
    }
    if (e->totals_saved)
        e->p = load(e->p, X86_R11, THREAD(totals));
    e->totals_saved = false;
    take_scratch(e, X86_R11);
}

/* Loads the guest's values of these stolen registers. r8 comes last, as the others are reached
 * through it. */
static inline void load_stolen(struct emitter *e, unsigned wanted) {
    wanted &= emitting.stolen;
    if (wanted & STOLEN_BIT(X86_R11))
        free_r11(e);
    if (wanted & STOLEN_BIT(X86_R8))
        free_r8(e);
    for (unsigned reg = X86_R11; reg >= X86_R8; reg--)
        if (wanted & ~e->loaded & STOLEN_BIT(reg))
            e->p = load(e->p, reg, home_of(reg));
    e->loaded |= wanted;
    emitting.has_base &= !(wanted & STOLEN_BIT(X86_R8));
}

static inline void store_stolen(struct emitter *e, unsigned written) {
    written &= emitting.stolen;
    RUNTIME_CHECK(!(written & STOLEN_BIT(X86_R11)) || e->totals_saved);
    RUNTIME_CHECK(!(written & STOLEN_BIT(X86_R8)) || !emitting.has_cycles);
    e->loaded |= written;
    emitting.has_base &= !(written & STOLEN_BIT(X86_R8));
    e->dirty |= written;
    clean(e, e->stores_late ? STOLEN_BIT(X86_R8) : written); /* a mark has no bit for r8 */
}

/* Does what regain_registers would, where a block has ended with these held. */
static inline uint8_t *release_registers(uint8_t *p, uint8_t held) {
    p = store_at_homes(p, held >> HELD_DIRTY_SHIFT);
    return held & HELD_TOTALS_SAVED ? load(p, X86_R11, THREAD(totals)) : p;
}

/* Call this before emitting code that overwrites the flags. It saves them if they are live. */
STEP destroy_flags(struct emitter *e, bool live) {
    RUNTIME_CHECK(!live || e->flags != ISA_FLAGS_DEAD);
    if (live && e->flags == ISA_FLAGS_REAL) {
        clean(e, STOLEN_BIT(X86_R10));
        e->p = save_flags(e->p);
        take_scratch(e, X86_R10);
    }
    e->flags = live ? ISA_FLAGS_SAVED : ISA_FLAGS_DEAD;
}

STEP need_real_flags(struct emitter *e) {
    if (e->flags == ISA_FLAGS_SAVED) {
        clean(e, STOLEN_BIT(X86_R10));
        e->p = restore_flags(e->p);
        take_scratch(e, X86_R10);
        e->flags = ISA_FLAGS_BOTH;
    }
}
