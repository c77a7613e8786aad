/* How a recording tells apart the functions that a JIT has put at one address.
 *
 * perf knows one name for each address of a JIT's code. For simprof, each later function also has a
 * mapping, whose path is the prefix and its name. Like a Python function's, it lies at a distance,
 * where perf never looks. */
#pragma once

#include "reports/perf_data/perf_python.h"

#include <string.h>

#define PERF_JIT_PREFIX "jit::"

/* simprof covers all code without a file by one mapping, which ends here. No kernel's does. */
#define PERF_JIT_END (UINT64_C(1) << 56)

/* The name of the function that a mapping stands for, or NULL. */
static inline const char *perf_jit_function(const char *path) {
    size_t length = strlen(PERF_JIT_PREFIX);
    return strncmp(path, PERF_JIT_PREFIX, length) ? NULL : path + length;
}
