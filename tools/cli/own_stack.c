#include "tools/cli/own_stack.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <ucontext.h>
#include <unistd.h>

enum { USUAL_SIZE = 8 << 20 };

/* Static, since even a context is large for the stack that we may be on. */
static struct {
    int (*function)(int, char **);
    int argc, status;
    char **argv;
    ucontext_t caller, callee;
} call;

static void make_call(void) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, USUAL_SIZE);
    pthread_setattr_default_np(&attributes);
    pthread_attr_destroy(&attributes);
    call.status = call.function(call.argc, call.argv);
}

int own_stack_run(int (*function)(int argc, char **argv), int argc, char **argv) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_STACK, &limit) != 0 || limit.rlim_cur >= USUAL_SIZE)
        return function(argc, argv);
    char *stack = mmap(NULL, USUAL_SIZE, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (stack == MAP_FAILED || getcontext(&call.callee) != 0)
        return function(argc, argv);
    mprotect(stack, (size_t)getpagesize(), PROT_NONE);
    call.function = function;
    call.argc = argc;
    call.argv = argv;
    call.callee.uc_stack = (stack_t){.ss_sp = stack, .ss_size = USUAL_SIZE};
    call.callee.uc_link = &call.caller;
    makecontext(&call.callee, make_call, 0);
    swapcontext(&call.caller, &call.callee);
    return call.status;
}
