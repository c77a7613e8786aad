/* The routines that all generated code shares, and the probes that call them.
 *
 * In generated code x14 holds the first word of the running totals, x15 points to the bank and x18
 * into the thread. x16 and x17 are scratch. Every other register is the guest's, and so are the
 * condition flags, which no probe touches. */
#pragma once

#include "isa/aarch64/emit/pool.h"
#include "isa/aarch64/emit/slow_paths.h"

struct routines {
    uint32_t (*enter)(const uint8_t *entry);
    /* Returns from isa_run with the number in x17. An indirect target is in x16. */
    const uint8_t *exit;
    const uint8_t *fault, *unmatched, *resume_landing, *unknown_landing;
    const uint8_t *leave[ISA_FRAMES_KINDS], *tail_landing[ISA_FRAMES_KINDS];
    const uint8_t *save, *call_and_restore; /* see begin_hook */
    /* These call the functions of slow_paths.h. The last gives the history back in x16. */
    const uint8_t *access, *fetch, *conditional;
};

extern struct routines routines;

/* x15 may serve as a third scratch register, if this follows. */
static inline void regain_bank(cursor at) {
    add_constant(at, BANK, BASE, ISA_BANK_OFFSET - ARM_THREAD_BASE);
}

/* Finishes a cold path: calls a routine with x16 and this value in x17, and goes back. */
static inline void call_slow_path(cursor at, const uint8_t *routine, uint64_t value,
                                  const uint8_t *back) {
    uint8_t *literal = load_ahead(at, X17);
    store(at, LINK, THREAD(registers.workspace.link));
    call(at, routine);
    load(at, LINK, THREAD(registers.workspace.link));
    jump(at, back);
    put_literal(at, literal, value);
}

/* A call of any hook. Its arguments after the first go into x1 to x4 between these two, where every
 * register but sp, x14 and x30 still has its value. The call destroys x16 and x17. */
static inline void begin_hook(cursor at) {
    store(at, LINK, THREAD(registers.workspace.link));
    call(at, routines.save);
}

static inline void end_hook(cursor at, struct address hook) {
    load(at, X17, hook);
    call(at, routines.call_and_restore);
    load(at, LINK, THREAD(registers.workspace.link));
}

/* Calls an isa_hook with x16 and x17 as its `first` and `second`. */
static inline void call_hook(cursor at, struct address hook, uint32_t site) {
    begin_hook(at);
    move(at, X1, X16);
    move(at, X2, X17);
    move_constant(at, X3, site);
    end_hook(at, hook);
}

/* Does what code_is_present does. */
void probe_fetch(struct isa_code *code, uint64_t line, uint32_t site);
/* Goes to the stub if the totals have a bit in common with the guard. It leaves x16 alone. */
void poll_guard(struct isa_code *code, const uint8_t *stub);

/* These are in emit_call.c. The first emits a return to the address in x16, and the second the
 * routines that it needs. */
void emit_return(struct isa_code *code, const struct isa_block_plan *plan);
void emit_return_routines(cursor at);
