/* What the arguments of a system call mean to both the waker and the thread that it wakes. */
#pragma once

#include "tools/sim/kernel/stamps.h"

#include <fcntl.h>
#include <linux/futex.h>

/* The descriptors that data moves between; -1 stands for the guest's memory. */
struct transfer_ends {
    int from, to;
};

static inline struct transfer_ends transfer_ends_of(const struct isa_call *call) {
    const uint64_t *a = call->arguments;
    switch (syscall_rule(call)->wake) {
    case WAKE_RECEIVES:
        return (struct transfer_ends){(int)a[0], -1};
    case WAKE_SENDS:
    case WAKE_SENDS_TO:
    case WAKE_SENDS_MESSAGE:
        return (struct transfer_ends){-1, (int)a[0]};
    case WAKE_SENDS_FILE:
        return (struct transfer_ends){(int)a[1], (int)a[0]};
    case WAKE_SPLICES:
        return (struct transfer_ends){(int)a[0], (int)a[2]};
    default:
        return (struct transfer_ends){-1, -1};
    }
}

static inline bool is_transfer(const struct isa_call *call) {
    struct transfer_ends ends = transfer_ends_of(call);
    return ends.from >= 0 || ends.to >= 0;
}

static inline uint32_t room_of(uint32_t key) {
    return key ? stamp_key(KEY_ROOM, key) : 0;
}

static inline bool is_lock_call(const struct isa_call *call) {
    int command = (int)call->arguments[1];
    return call->number != SYS_fcntl || command == F_SETLK || command == F_SETLKW ||
           command == F_OFD_SETLK || command == F_OFD_SETLKW;
}

static inline int futex_command(const struct isa_call *call) {
    return (int)call->arguments[1] & FUTEX_CMD_MASK;
}

/* Whether the call also wakes or moves the waiters of a second futex. */
static inline bool futex_has_second(const struct isa_call *call) {
    int command = futex_command(call);
    return command == FUTEX_REQUEUE || command == FUTEX_CMP_REQUEUE || command == FUTEX_WAKE_OP ||
           command == FUTEX_CMP_REQUEUE_PI;
}

static inline bool futex_wakes(const struct isa_call *call) {
    int command = futex_command(call);
    return command == FUTEX_WAKE || command == FUTEX_WAKE_BITSET || command == FUTEX_UNLOCK_PI ||
           futex_has_second(call);
}

/* Processes may map a shared futex at different addresses, but its place in the page is the same.
 */
static inline uint32_t futex_key(const struct sim_thread *self, const struct isa_call *call,
                                 uint64_t address) {
    bool is_private = call->arguments[1] & FUTEX_PRIVATE_FLAG;
    return stamp_key(KEY_FUTEX, is_private ? address + self->kernel.path.pid * GOLDEN_RATIO_64
                                           : address % ISA_SMALLEST_PAGE);
}
