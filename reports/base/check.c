/* Ends simprof after a failed assertion; see check.h. */
#include "reports/base/check.h"

#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

static _Thread_local struct {
    void (*save_results)(void *context);
    void *context;
    bool has_failed;
} handler;

void check_on_failure(void (*save_results)(void *context), void *context) {
    handler.save_results = save_results;
    handler.context = context;
}

_Noreturn void check_failed(const char *condition, const char *function) {
    /* Saving the results may run into the same broken state, and fail a check again. */
    if (!handler.has_failed) {
        handler.has_failed = true;
        (void)fprintf(stderr, "simprof: internal failure: %s does not hold in %s\n", condition,
                      function);
        if (handler.save_results)
            handler.save_results(handler.context);
    }
    (void)fflush(stderr);
    _exit(125);
}
