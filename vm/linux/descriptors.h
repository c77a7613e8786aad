/* Fork and exec need a few descriptors for a moment, and the guest may have left none free. */
#pragma once

#include "vm/linux/thread.h"

struct descriptor_need {
    unsigned count;
    bool for_exec; /* the guest's descriptors must survive, but for the close-on-exec ones */
    int kept;      /* and this one */
};

/* Calls the function. If too few descriptors are free, it runs in a short-lived thread that has a
 * copy of the table with some closed. Returns its result, or ISA_NOT_STARTED for a signal. */
long descriptors_provide(struct vm_thread *thread, struct descriptor_need need,
                         long (*function)(void *), void *argument);

/* During an exec the runtime has descriptors of its own open. A child that another thread made just
 * then would inherit them, so an exec and a clone that copies the table exclude each other.
 *
 * A child that only shares our memory does not take this lock, since its exec would never release
 * it. Take it before the vm's lock. Unlocking does nothing unless that thread holds it. */
void descriptors_lock(const struct vm_thread *thread);
void descriptors_unlock(const struct vm_thread *holder);
/* In a forked child, where the holder may be a thread that was not copied. */
void descriptors_reset_lock(void);
