/* What a thread keeps about its Python frames, beside its meter and its call stack. */
#pragma once

#include "isa/isa.h"

enum { PYTHON_ACTIVATIONS = 1 << 12, PYTHON_THREAD_STATES = 16 };

struct python_thread {
    uint64_t thread_state;   /* the guest's */
    uint64_t entering_state; /* the same for an evaluation that has yet to call its first handler */
    struct activation *current;
    /* Instrumentation has been switched, so evaluations may be under way that the call stack
     * lacks. */
    bool has_started_again;
    bool had_many_states, has_greenlets;
    bool is_between_greenlets; /* one has been suspended, and the next is not known yet */

    /* The thread states of other interpreters, which have called into this one. */
    unsigned outer_count;
    struct outer_state {
        uint64_t thread_state;
        const void *frame; /* the state comes back into force when this frame ends */
    } outer[PYTHON_THREAD_STATES];

    /* Where each frame has got to. It is a cache: deep stacks and greenlets overwrite entries. */
    struct activation {
        _Alignas(32) struct isa_watch watch;
        struct python_code *code;
    } activations[PYTHON_ACTIVATIONS];
};
