/* The CPython that this process runs: its offsets, and which of its functions are folded. */
#pragma once

#include "tools/sim/python/offsets.h"
#include "tools/sim/sim.h"

enum fold {
    FOLD_NONE,
    FOLD_GLUE, /* it only passes a call on, or sets up or clears a frame */
    FOLD_EVALUATION,
};

struct interpreter {
    struct python_offsets offsets;
    uint32_t module;
    uint64_t evaluate, free_code; /* the entries of two functions */
};

extern struct interpreter interpreter;

/* Takes no lock. */
enum fold interpreter_fold_at(struct vm_place place);
/* With the vm's lock. If folded code jumps to a cold part of itself, folds that too. */
void interpreter_follow_jump(uint64_t target, enum fold fold);

static inline uint64_t guest_word(uint64_t object, unsigned offset) {
    return *(const uint64_t *)(object + offset);
}

static inline uint32_t guest_int(uint64_t object, unsigned offset) {
    return *(const uint32_t *)(object + offset);
}
