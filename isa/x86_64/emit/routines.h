/* The routines of routines.S, as copied into the code cache, and the probes that call them. */
#pragma once

#include "isa/x86_64/decode/shape.h"
#include "isa/x86_64/emit/assemble.h"

struct routines {
    const uint8_t *exit, *resume_landing, *unmatched, *moved_bare;
    const uint8_t *unknown_landing, *wrong_landing;
    const uint8_t *leave[ISA_FRAMES_KINDS], *tail_landing[ISA_FRAMES_KINDS];
    const uint8_t *access, *masked_access, *fetch, *conditional, *indirect, *data;
    const uint8_t *plain_access, *plain_fetch, *plain_taken, *plain_not_taken;
    const uint64_t *increments; /* see increment_index */
};

extern struct routines routines;

/* The commonest increments of the totals are kept in a table, because adding one from memory takes
 * the fewest bytes. Returns an increment's index there, or SHARED_INCREMENTS if it has none. */
enum { SHARED_INCREMENTS = 1024 };
static inline unsigned increment_index(uint64_t increment) {
    if (increment & ~UINT64_C(0x000100030007000f))
        return SHARED_INCREMENTS;
    return (increment & 0xf) | (increment >> 12 & 0x70) | (increment >> 25 & 0x180) |
           (increment >> 39 & 0x200);
}

static inline uint64_t increment_at(uint64_t index) {
    return (index & 0xf) | (index & 0x70) << 12 | (index & 0x180) << 25 | (index & 0x200) << 39;
}

/* What an isa_mark's state says about the moment of a fault. */
enum {
    MARK_FLAGS_SAVED = 1 << 0,  /* the real flags are not the guest's */
    MARK_TOTALS_SAVED = 1 << 1, /* r11 does not hold the totals */
    MARK_RSI_BORROWED = 1 << 2, /* the guest's rsi is in r10 */
    MARK_RAX_BORROWED = 1 << 3, /* or its rax is */
    MARK_CYCLES_SAVED = 1 << 4, /* r8 does not hold their second word; it is never dirty */
    MARK_DIRTY_SHIFT = 4,       /* above this, a STOLEN_BIT for each value that is not in memory */
};

static inline void begin_emitting(enum x86_convention convention) {
    emitting =
        (struct emitting){STOLEN_BIT(X86_R9) | STOLEN_BIT(X86_R10) | STOLEN_BIT(X86_R11) |
                              (convention == X86_THROUGH_GS ? 0 : STOLEN_BIT(X86_R8)),
                          convention, convention == X86_THROUGH_R8, convention == X86_CYCLES_IN_R8};
}

static inline bool is_stolen(unsigned reg) {
    return may_be_stolen(reg) && emitting.stolen & STOLEN_BIT(reg);
}

/* Finishes a cold path: calls a routine on the probe stack, and goes back. */
EMITTER call_slow_path(uint8_t *p, const uint8_t *routine, uint32_t site, const uint8_t *back) {
    p = store(p, THREAD(anchor.guest_sp), X86_RSP);
    p = emitting.has_base ? lea(p, X86_RSP, at(X86_R8, -THREAD_BASE))
                          : load(p, X86_RSP, THREAD(anchor.self));
    p = call(push_constant(p, (int32_t)site), routine);
    return jump(pop(p, X86_RSP), back);
}

static inline uint32_t filter_offset(uint64_t line) {
    return line % L1_FILTER_SIZE * sizeof(uint32_t);
}

/* Does what code_is_present does. Destroys the flags, r9 and r10. */
static inline uint8_t *probe_fetch(uint8_t *p, struct isa_code *code, uint64_t line,
                                   uint32_t site) {
    struct address state =
        in_thread(offsetof(struct isa_thread, filters.code.states) + code_place(line));
    p = branch(put(memory_form(p, DWORD, 0x80, OR, state), LINE_USED, 1), IF_NO_SIGN, code->cold);
    code->cold = call_slow_path(move_constant(code->cold, X86_R10, line), routines.fetch, site, p);
    return p;
}

EMITTER poll_guard(uint8_t *p, const uint8_t *exit) {
    return branch(test(p, in_bank(ISA_GUARD_OFFSET), X86_R11), IF_NOT_ZERO, exit);
}

/* Compares the target with r9. Destroys r10. */
EMITTER compare_target(uint8_t *p, uint64_t target) {
    if (fits_32((int64_t)target))
        return with_constant(p, QWORD, CMP, X86_R9, (int32_t)target);
    return register_form(move_constant(p, X86_R10, target), QWORD, 0x3b, X86_R9, X86_R10);
}

uint8_t *add_first_increment(uint8_t *p, uint64_t amount);
/* Pushes what a frame has below its stack pointer, and makes it the top one. rsp points into it. */
uint8_t *complete_frame(uint8_t *p, enum isa_frames frames, uint32_t function);
/* The guest has popped its return address into r9. */
uint8_t *emit_return(uint8_t *p, const struct isa_block_plan *plan);
