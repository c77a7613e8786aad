/* Runs a function on a second thread, or later on this one if that fails; see helper.h. */
#include "reports/base/helper.h"

#include <signal.h>
#include <sys/prctl.h>

enum { STACK_SIZE = 16 << 20 }; /* for the demangler */

static void *run(void *argument) {
    struct helper *helper = argument;
    if (CPU_COUNT(&helper->cpus) > 1)
        sched_setaffinity(0, sizeof helper->cpus, &helper->cpus);
    helper->work(helper->context);
    return NULL;
}

/* The kernel often starts a thread on its creator's CPU even though another is idle, and moves it
 * only after some milliseconds. That is as long as most helpers live. A seccomp filter may kill a
 * process that chooses its CPUs, so under one the kernel is left to it. */
static void start_elsewhere(struct helper *helper, pthread_attr_t *attributes) {
    int here = sched_getcpu();
    if (here < 0 || prctl(PR_GET_SECCOMP) != 0 ||
        sched_getaffinity(0, sizeof helper->cpus, &helper->cpus) != 0)
        return;
    cpu_set_t others = helper->cpus;
    CPU_CLR(here, &others);
    if (CPU_COUNT(&others))
        pthread_attr_setaffinity_np(attributes, sizeof others, &others);
}

void helper_start(struct helper *helper, void (*work)(void *context), void *context) {
    *helper = (struct helper){.work = work, .context = context};
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    start_elsewhere(helper, &attributes);
    helper->has_thread = !pthread_create(&helper->thread, &attributes, run, helper);
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void helper_start_if(bool is_large, struct helper *helper, void (*work)(void *context),
                     void *context) {
    if (is_large)
        helper_start(helper, work, context);
    else
        *helper = (struct helper){.work = work, .context = context};
}

void helper_wait(struct helper *helper) {
    if (helper->has_thread)
        pthread_join(helper->thread, NULL);
    else if (helper->work)
        helper->work(helper->context);
    *helper = (struct helper){0};
}
