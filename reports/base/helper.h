/* Work on a second thread. When a guest has ended, it leaves a core idle. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

struct helper {
    pthread_t thread;
    bool has_thread;
    void (*work)(void *context);
    void *context;
};

/* The thread has all signals blocked. If none can be had, the work is done in helper_wait. */
void helper_start(struct helper *helper, void (*work)(void *context), void *context);
/* Does nothing to a zeroed helper. */
void helper_wait(struct helper *helper);
