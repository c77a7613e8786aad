/* The runtime's assertions. They are always on, so keep them off the paths that run for every
 * block, access or branch. A failed one ends the process as any internal failure does: with a
 * notice and status 125, and with the profile written. */
#pragma once

#define RUNTIME_CHECK(condition) \
    (__builtin_expect(!!(condition), 1) ? (void)0 : runtime_check_failed(#condition, __func__))

/* The program that this code is linked into defines it. */
__attribute__((cold)) _Noreturn void runtime_check_failed(const char *condition,
                                                          const char *function);
