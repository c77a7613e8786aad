/* Tracks where the guest's registers and flags are while a block is being emitted.
 *
 * Generated code steals a few registers for itself, and the guest's values of those live in memory.
 * An instruction that reads one has it loaded first, and one that writes one has it stored at once,
 * so that memory is right whenever a fault comes. The flags move between the real flags and memory
 * only when they must. */
#pragma once

#include "isa/x86_64/emit/routines.h"

struct emitter {
    uint8_t *p;
    struct isa_code *code;
    const struct isa_block_plan *plan;
    unsigned flags;    /* enum isa_flags */
    unsigned loaded;   /* the stolen registers that hold the guest's values */
    bool totals_saved; /* r11 is not the totals */
};

#define STEP static inline __attribute__((always_inline)) void

static inline struct address home_of(unsigned reg) {
    return in_thread(offsetof(struct isa_thread, registers.general) + reg * sizeof(uint64_t));
}

STEP take_scratch(struct emitter *e, unsigned reg) {
    e->loaded &= ~STOLEN_BIT(reg);
}

STEP free_r11(struct emitter *e) {
    if (!e->totals_saved && e->plan->counts) /* otherwise memory is up to date */
        e->p = store(e->p, THREAD(totals), X86_R11);
    e->totals_saved = true;
}

/* Puts the base back in r8 and the totals back in r11, if the guest's values had taken their
 * place. */
STEP regain_registers(struct emitter *e) {
    if (is_stolen(X86_R8) && !emitting.has_base) {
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
    for (unsigned reg = X86_R11; reg >= X86_R8; reg--)
        if (wanted & ~e->loaded & STOLEN_BIT(reg))
            e->p = load(e->p, reg, home_of(reg));
    e->loaded |= wanted;
    emitting.has_base &= !(wanted & STOLEN_BIT(X86_R8));
}

static inline void store_stolen(struct emitter *e, unsigned written) {
    written &= emitting.stolen;
    RUNTIME_CHECK(!(written & STOLEN_BIT(X86_R11)) || e->totals_saved);
    e->loaded |= written;
    emitting.has_base &= !(written & STOLEN_BIT(X86_R8));
    for (; written; written &= written - 1) {
        unsigned reg = X86_R8 + __builtin_ctz(written);
        e->p = store(e->p, home_of(reg), reg);
    }
}

/* Call this before emitting code that overwrites the flags. It saves them if they are live. */
STEP destroy_flags(struct emitter *e, bool live) {
    RUNTIME_CHECK(!live || e->flags != ISA_FLAGS_DEAD);
    if (live && e->flags == ISA_FLAGS_REAL) {
        e->p = save_flags(e->p);
        take_scratch(e, X86_R10);
    }
    e->flags = live ? ISA_FLAGS_SAVED : ISA_FLAGS_DEAD;
}

STEP need_real_flags(struct emitter *e) {
    if (e->flags == ISA_FLAGS_SAVED) {
        e->p = restore_flags(e->p);
        take_scratch(e, X86_R10);
        e->flags = ISA_FLAGS_BOTH;
    }
}
