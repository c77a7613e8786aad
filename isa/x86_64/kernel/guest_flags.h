/* The flags as the guest sees them. Its trap flag is never the real one, which would step through
 * the probes: the dispatcher runs one instruction at a time instead. */
#pragma once

#include "isa/isa.h"
#include "isa/x86_64/emit/offsets.h"

static inline uint64_t guest_flags(const struct isa_thread *thread) {
    return thread->registers.flags | (thread->traps_each_step ? FLAG_TRAP : 0);
}

static inline void set_guest_flags(struct isa_thread *thread, uint64_t flags) {
    thread->registers.flags = FLAGS_INITIAL | (flags & (FLAGS_ARITHMETIC | FLAGS_RARE));
    thread->traps_each_step = flags & FLAG_TRAP;
}
