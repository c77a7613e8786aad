/* A guest must not wait for ever on a collector that has been killed, and it keeps no descriptor
 * that could tell it. So the doorbell holds a robust futex, which the kernel marks when its owner
 * dies. A pthread mutex would keep its list's pointers in memory that the guest can write, so we
 * give the kernel a list of our own. It replaces libc's, which simprof has no use for. */
#include "tools/collector/doorbell.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static struct robust_list_head owned;
static struct robust_list entry;

int doorbell_open(struct doorbell *doorbell) {
    entry.next = &owned.list;
    owned = (struct robust_list_head){
        .list.next = &entry,
        .futex_offset = (long)((uintptr_t)&doorbell->collector - (uintptr_t)&entry)};
    if (syscall(SYS_set_robust_list, &owned, sizeof owned) != 0)
        return -errno;
    __atomic_store_n(&doorbell->collector, (uint32_t)gettid(), __ATOMIC_RELEASE);
    return 0;
}

void doorbell_close(struct doorbell *doorbell) {
    __atomic_store_n(&doorbell->collector, 0, __ATOMIC_RELEASE);
    owned.list.next = &owned.list;
}

uint32_t doorbell_rings(const struct doorbell *doorbell) {
    return __atomic_load_n(&doorbell->rings, __ATOMIC_ACQUIRE);
}

void doorbell_ring(struct doorbell *doorbell) {
    __atomic_fetch_add(&doorbell->rings, 1, __ATOMIC_RELEASE);
    doorbell_wake(&doorbell->rings);
}

/* A guest could set the count back and so hide a ring of our own, hence the timeout. */
void doorbell_wait(struct doorbell *doorbell, uint32_t rings) {
    syscall(SYS_futex, &doorbell->rings, FUTEX_WAIT, rings, &(struct timespec){.tv_sec = 1});
}

void doorbell_wake(uint32_t *word) {
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}
