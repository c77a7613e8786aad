/* What is known about the guest's code objects, by address. May run on the probe stack. */
#pragma once

#include "tools/sim/python/interpreter.h"

/* Consecutive instructions of one line. */
struct line_run {
    uint32_t low, span; /* in positions, as the interpreter stores them */
    uint64_t owner;     /* 0 until it has run, and always if it has no line */
};

struct python_code {
    uint64_t address;
    uint64_t line_table; /* the guest's; 0 if only the name is known yet */
    struct python_code *next, *next_free;
    uint32_t function; /* in the record's python_functions; 0 for the interpreter's own shims */
    uint32_t bank_function; /* its offset in a bank; 0 until it has been called */
    uint32_t origin;        /* the position of the first instruction */
    uint32_t instruction_count;
    uint8_t size_class;
    bool is_resumable;
    uint32_t *lines;        /* of each run; 0 if it has none */
    uint32_t *run_of;       /* the index of each instruction's run */
    struct line_run runs[]; /* the first is empty, and stands for the function's first line */
};

enum { CODE_BUCKETS = 1 << 14 };
extern struct python_code *code_buckets[CODE_BUCKETS];

static inline struct python_code **code_bucket(uint64_t address) {
    return &code_buckets[address / 128 % CODE_BUCKETS];
}

/* Returns NULL unless the address holds a code object. */
struct python_code *code_learn(uint64_t address);
void code_forget(uint64_t address);

/* A code object may have been freed unseen and its address reused, so the line table is compared
 * too. */
static inline struct python_code *code_find(uint64_t address) {
    struct python_code *code = __atomic_load_n(code_bucket(address), __ATOMIC_ACQUIRE);
    while (code && code->address != address)
        code = code->next;
    return code && code->line_table == guest_word(address, interpreter.offsets.code_lines)
               ? code
               : code_learn(address);
}

/* Where a frame is in its code. */
struct code_spot {
    struct line_run *run;
    uint32_t displacement; /* of the frame's copy of the instructions from the code's own */
};

static inline uint32_t code_displacement(const struct python_code *code, uint64_t frame) {
    const struct python_offsets *offsets = &interpreter.offsets;
    uint32_t copy = offsets->code_copies ? guest_int(frame, offsets->frame_copy) : 0;
    if (!copy || !code->address)
        return 0;
    const uint64_t *copies = (const uint64_t *)guest_word(code->address, offsets->code_copies);
    return copy < copies[0] ? (uint32_t)copies[1 + copy] - code->origin : 0;
}

static inline struct code_spot code_spot_at(struct python_code *code, uint64_t frame,
                                            uint32_t position) {
    uint32_t displacement = code_displacement(code, frame);
    uint32_t instruction =
        (position - displacement - code->origin) >> interpreter.offsets.position_shift;
    return (struct code_spot){
        &code->runs[instruction < code->instruction_count ? code->run_of[instruction] : 0],
        displacement};
}
