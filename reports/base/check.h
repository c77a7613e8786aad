/* Assertions for hosted code. They state what simprof's own logic guarantees, never anything about
 * its input, and they are always on, so keep them out of loops that run for every instruction.
 * A failed one prints one "internal failure" line and ends simprof with status 125. */
#pragma once

#define CHECK(condition) \
    (__builtin_expect(!!(condition), 1) ? (void)0 : check_failed(#condition, __func__))

__attribute__((cold)) _Noreturn void check_failed(const char *condition, const char *function);

/* Names a function that writes out the results so far if a check fails; NULL removes it. It is
 * called at most once, and only for a failure on the thread that named it, because that thread
 * would otherwise still be changing the results. */
void check_on_failure(void (*save_results)(void *context), void *context);
