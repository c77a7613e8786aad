/* Finds the code that the user wrote, among the libraries and the interpreter around it. */
#pragma once

#include "reports/analysis/hot_spots.h"

enum code_owner {
    CODE_SYSTEM, /* the C and C++ libraries, and the dynamic linker */
    CODE_OTHER,
    CODE_SCRIPT, /* Python that is neither in the standard library nor in an installed package */
};

/* Returns an enum code_owner for each function. Free the result. */
uint8_t *classify_functions(const struct profile *profile);

/* Returns, for each function that is asked about, whether the user is likely to have written it: it
 * is a script's, or native code that is neither installed nor a language's runtime. Free the
 * result. */
bool *list_own_functions(const struct profile *profile, const bool *is_asked);

enum { MOST_OWN_CALLERS = 3 };

struct own_callers {
    struct own_caller {
        uint32_t function;
        uint64_t cost;         /* at least this much is certain to have come through it */
    } items[MOST_OWN_CALLERS]; /* the costliest first */
    size_t count;
};

/* Finds the callers that best explain a function's self cost in a metric. On each way up, that is
 * the nearest function of the script, or else the nearest outside the system's libraries. */
struct own_callers find_own_callers(const struct analysis *analysis, const uint8_t *owners,
                                    uint32_t function, size_t metric);
