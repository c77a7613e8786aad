/* A lock that spins briefly and then sleeps on a futex. It holds its owner's serial number, so
 * that a waiter can tell if the owner has died. Runs outside generated code, and never in the
 * signal handler. */
#include "vm/base/lock.h"

#include "vm/linux/thread.h"

#include <linux/futex.h>
#include <time.h>

enum { FREE = 0, HAS_WAITERS = 1 };

static bool replace(struct lock *lock, uint32_t expected, uint32_t state) {
    return __atomic_compare_exchange_n(&lock->state, &expected, state, false, __ATOMIC_ACQUIRE,
                                       __ATOMIC_RELAXED);
}

/* A locked instruction must wait for every earlier store. Translation makes many stores that
 * miss the cache, so that wait is long, and we avoid it while there is only one thread. */
bool lock_try(struct lock *lock) {
    if (thread_is_alone() && lock->state == FREE) {
        lock->state = vm_current_thread()->serial;
        return true;
    }
    return replace(lock, FREE, vm_current_thread()->serial);
}

bool lock_take(struct lock *lock) {
    RUNTIME_CHECK(!lock_is_held_by(lock, vm_current_thread()->serial));
    /* A translation takes a microsecond or two: less than a sleep and a wake-up. */
    enum { SPINS = 4000, FIRST_SLEEP_NS = 4000000, LONGEST_SLEEP_NS = 128 * FIRST_SLEEP_NS };
    for (unsigned i = 0; i < SPINS; i++)
        if (__atomic_load_n(&lock->state, __ATOMIC_RELAXED) == FREE && lock_try(lock))
            return true;
    uint32_t ours = vm_current_thread()->serial | HAS_WAITERS;
    for (struct timespec sleep = {.tv_nsec = FIRST_SLEEP_NS};;) {
        uint32_t seen = __atomic_load_n(&lock->state, __ATOMIC_RELAXED),
                 awaited = seen | HAS_WAITERS;
        if (seen == FREE && replace(lock, FREE, ours))
            return true;
        if (seen == FREE || !replace(lock, seen, awaited) ||
            SYSCALL(futex, &lock->state, FUTEX_WAIT_PRIVATE, awaited, &sleep) != -ETIMEDOUT)
            continue;
        if (!thread_serial_lives(seen & ~(uint32_t)HAS_WAITERS) && replace(lock, awaited, ours))
            return false;
        sleep.tv_nsec = (long)lesser(2 * sleep.tv_nsec, LONGEST_SLEEP_NS);
    }
}

/* This too avoids a locked instruction. A waiter that announces itself between the load and the
 * store is not woken, but it then nearly always finds the word changed before it sleeps, and
 * otherwise its sleep times out. */
void lock_release(struct lock *lock) {
    uint32_t state = __atomic_load_n(&lock->state, __ATOMIC_RELAXED);
    RUNTIME_CHECK(state != FREE);
    __atomic_store_n(&lock->state, FREE, __ATOMIC_RELEASE);
    if (state & HAS_WAITERS)
        SYSCALL(futex, &lock->state, FUTEX_WAKE_PRIVATE, 1);
}

bool lock_is_held_by(const struct lock *lock, uint32_t serial) {
    return (__atomic_load_n(&lock->state, __ATOMIC_RELAXED) & ~(uint32_t)HAS_WAITERS) == serial;
}
