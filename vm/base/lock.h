/* The runtime's locks. A child that only shares our memory, as after vfork, can be killed while it
 * holds one, and so can its parent. Whoever waits then takes the lock over, so what a lock guards
 * must be whole after every store, or be mended by its next holder. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct lock {
    uint32_t state; /* the holder's serial, and a bit for waiters */
};

enum { LOCK_SERIAL_STEP = 2 };

bool lock_try(struct lock *lock);
/* Returns false if it was taken from a holder that died. */
bool lock_take(struct lock *lock);
void lock_release(struct lock *lock);
bool lock_is_held_by(const struct lock *lock, uint32_t serial);
