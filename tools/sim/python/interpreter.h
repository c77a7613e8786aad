/* The CPython that this process runs, and reading its objects. */
#pragma once

#include "tools/sim/python/offsets.h"
#include "tools/sim/sim.h"

struct interpreter {
    struct python_offsets offsets;
    uint32_t module;
    uint64_t evaluate, free_code; /* the entries of two functions */
    uint64_t start_jit;           /* and of a third, in a build that has the JIT compiler */
    /* In the tail-call interpreter, `evaluate` only calls a handler. There is one for each kind of
     * bytecode instruction, and it ends with a jump to the next. */
    bool has_handlers;
};

extern struct interpreter interpreter;

/* Call this when start_jit is about to run. */
void interpreter_starts_jit(void);

static inline uint64_t guest_word(uint64_t object, unsigned offset) {
    return *(const uint64_t *)(object + offset);
}

static inline uint32_t guest_int(uint64_t object, unsigned offset) {
    return *(const uint32_t *)(object + offset);
}

/* For the offsets that are the same in all versions. */
static inline uint64_t object_word(uint64_t object, unsigned offset) {
    return guest_word(object + interpreter.offsets.object_shift, offset);
}

/* These two return 0 for what cannot be read. */

static inline uint64_t checked_word(uint64_t address, unsigned offset) {
    uint64_t word = 0;
    bool is_read =
        address && isa_copy(&word, (void *)(address + offset), sizeof word) == sizeof word;
    return is_read ? word : 0;
}

static inline uint64_t checked_object_word(uint64_t object, unsigned offset) {
    return checked_word(object, offset + interpreter.offsets.object_shift);
}
