/* What a thread keeps about its Python frames, beside its meter and its call stack. */
#pragma once

#include "isa/isa.h"

enum { PYTHON_ACTIVATIONS = 1 << 12, PYTHON_THREAD_STATES = 16 };

struct python_thread {
    uint64_t thread_state; /* the guest's */
    struct activation *current;
    bool has_started_again; /* so evaluations may be under way that the call stack lacks */
    bool had_many_states;

    /* Those of other interpreters, which have called this one. */
    unsigned outer_count;
    struct outer_state {
        uint64_t thread_state;
        const void *frame; /* that they come back into force at the end of */
    } outer[PYTHON_THREAD_STATES];

    /* Where each frame has got to. It is a cache: deep stacks and greenlets overwrite entries. */
    struct activation {
        _Alignas(32) struct isa_watch watch;
        struct python_code *code;
    } activations[PYTHON_ACTIVATIONS];
};
