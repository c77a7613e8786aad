/* What the processes of a repeatable run share. The collector makes the file, and each runtime maps
 * it. A process may be killed at any moment, so nothing here is under a lock. */
#pragma once

#include <stdint.h>

enum {
    RUN_STATE_SLOTS = 64,
    RUN_STATE_ALIASES = 1 << 16,
    RUN_STATE_PID_LIMIT = 1 << 22, /* the kernel's own pids are all below this */
};

struct run_state {
    /* See turns.h. Slots are numbered from 1. */
    uint32_t holder, last_holder;
    uint32_t turn_count;
    struct slot {
        int32_t pid; /* 0 if the slot is free */
        uint32_t state;
        uint32_t wakeups; /* a futex */
    } slots[1 + RUN_STATE_SLOTS];

    /* See pid_aliases.h. An alias is alias_base plus a number from 1. */
    uint32_t alias_base; /* 0 if the guest sees real pids */
    uint32_t alias_count;
    int32_t pid_of_number[RUN_STATE_ALIASES];
    uint16_t number_of_pid[RUN_STATE_PID_LIMIT];
};
