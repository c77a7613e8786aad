/* Runs a function on a second thread. Once the guest has ended, its core is idle, so part of the
 * work of writing the profile can move there. */
#pragma once

#include <pthread.h>
#include <sched.h>
#include <stdbool.h>

struct helper {
    pthread_t thread;
    bool has_thread;
    void (*work)(void *context);
    void *context;
    cpu_set_t cpus; /* those that the thread may use once it has started */
};

/* Starts the work on a thread that has all signals blocked. If no thread can be created,
 * helper_wait does the work instead. */
void helper_start(struct helper *helper, void (*work)(void *context), void *context);
/* The same, but work that is too small for a thread is left to helper_wait. */
void helper_start_if(bool is_large, struct helper *helper, void (*work)(void *context),
                     void *context);
/* Waits until the work is done. It does nothing if the helper is zeroed. */
void helper_wait(struct helper *helper);
