/* Reads and writes stamps. A slot is a sequence lock that nobody waits for, because its holder may
 * have been killed. */
#include "tools/sim/kernel/stamps.h"

#include "vm/linux/timeouts.h"

enum { ATTEMPTS = 64 };

void stamps_send(const struct sim_thread *self, uint32_t key, bool is_active, uint64_t now) {
    const struct thread_path *own = &self->kernel.path;
    struct stamp_slot *slot = &sim.stamps->slots[key % STAMP_SLOTS];
    uint32_t sequence = __atomic_load_n(&slot->sequence, __ATOMIC_RELAXED) & ~1U;
    if (!__atomic_compare_exchange_n(&slot->sequence, &sequence, sequence + 1, false,
                                     __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
        return;
    slot->key = key;
    slot->stamp = (struct stamp){own->path, now, own->slept_until, own->pid, own->depth, is_active};
    __atomic_store_n(&slot->sequence, sequence + 2, __ATOMIC_RELEASE);
}

/* The guest can write this memory. Even the slowest simulated CPU gives no path much longer than
 * the real time so far. */
static bool is_possible(const struct stamp *stamp) {
    const struct critical_path *path = &stamp->path;
    uint64_t limit = 16 * (stamp->sent_at + SECOND);
    return stamp->sent_at < FOREVER / 64 && path->user < limit && path->kernel < limit &&
           path->wait < limit && path->doubtful <= path->wait;
}

bool stamps_find(uint32_t key, struct stamp *stamp) {
    const struct stamp_slot *slot = &sim.stamps->slots[key % STAMP_SLOTS];
    for (unsigned attempt = 0; key && attempt < ATTEMPTS; attempt++) {
        uint32_t sequence = __atomic_load_n(&slot->sequence, __ATOMIC_ACQUIRE), found = slot->key;
        *stamp = slot->stamp;
        __atomic_thread_fence(__ATOMIC_ACQUIRE);
        if (sequence % 2 == 0 && sequence == __atomic_load_n(&slot->sequence, __ATOMIC_RELAXED))
            return found == key && is_possible(stamp);
    }
    return false;
}

void stamps_link(uint32_t from, uint32_t to) {
    __atomic_store_n(&sim.stamps->links[from % STAMP_LINKS], (uint64_t)from << 32 | to,
                     __ATOMIC_RELAXED);
}

uint32_t stamps_follow(uint32_t from) {
    uint64_t link = __atomic_load_n(&sim.stamps->links[from % STAMP_LINKS], __ATOMIC_RELAXED);
    return link >> 32 == from ? (uint32_t)link : 0;
}
