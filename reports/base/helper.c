/* Runs a function on a second thread, or later on this one if that fails; see helper.h. */
#include "reports/base/helper.h"

#include <signal.h>

enum { STACK_SIZE = 16 << 20 }; /* for the demangler */

static void *run(void *argument) {
    struct helper *helper = argument;
    helper->work(helper->context);
    return NULL;
}

void helper_start(struct helper *helper, void (*work)(void *context), void *context) {
    *helper = (struct helper){.work = work, .context = context};
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    helper->has_thread = !pthread_create(&helper->thread, &attributes, run, helper);
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void helper_wait(struct helper *helper) {
    if (helper->has_thread)
        pthread_join(helper->thread, NULL);
    else if (helper->work)
        helper->work(helper->context);
    *helper = (struct helper){0};
}
