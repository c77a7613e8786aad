/* The runtime's use of the run's stamps; tools/protocol/stamps.h says what they are for. Runs in
 * the dispatcher. */
#pragma once

#include "tools/sim/kernel/kernel.h"

/* What a key names. The last four stand for anything of their kind, and take no value. */
enum key_kind {
    KEY_FUTEX,
    KEY_END,  /* of a thread or process, by its ID */
    KEY_EXEC, /* likewise */
    KEY_INODE,
    KEY_PORT,
    KEY_PATH,
    KEY_DESCRIPTOR, /* one without an inode of its own, such as an eventfd */
    KEY_REPLY,      /* what flows against another key */
    KEY_ROOM,       /* the free space in another key's buffer */
    KEY_TERMINAL,
    KEY_SIGNAL,
    KEY_LOCK,
    KEY_ANY_END, /* an exit or an exec, which closes descriptors and drops locks */
};

/* Never 0. */
static inline uint32_t stamp_key(enum key_kind kind, uint64_t value) {
    uint64_t mixed = value * GOLDEN_RATIO_64 + kind;
    uint32_t key = address_hash(mixed ^ mixed >> 32);
    return key + !key;
}

static inline bool run_has_company(void) {
    return __atomic_load_n(&sim.stamps->has_company, __ATOMIC_RELAXED);
}

/* Leaves the thread's present path under a key. */
void stamps_send(const struct sim_thread *self, uint32_t key, bool is_active, uint64_t now);
bool stamps_find(uint32_t key, struct stamp *stamp);

/* A link leads from one key to another. Following a key that has none gives 0. */
void stamps_link(uint32_t from, uint32_t to);
uint32_t stamps_follow(uint32_t from);
