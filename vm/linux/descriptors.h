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
