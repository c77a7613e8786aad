/* How Python functions appear in a record.
 *
 * Each has a range of made-up addresses in module 0, one for each line of its file, so that calls,
 * stacks and samples need no other form. Line 0 is the function's entry.
 *
 * The evaluation loop and the call glue are *folded*: reports leave out their instructions and the
 * calls to them. Their cost is charged instead to arcs whose target is PYTHON_SELF, and whose site
 * is the Python line that ran, or the native instruction that called into them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { RECORD_MAX_PYTHON_FUNCTIONS = 1 << 20, PYTHON_LINE_BITS = 24 };

/* Function 0, which also takes the cost that no line was charged before a process was killed. */
#define PYTHON_SELF (UINT64_C(1) << 48)
#define PYTHON_SELF_NAME "(interpreter)"

static inline bool is_python_address(uint64_t address) {
    return address - PYTHON_SELF < (uint64_t)RECORD_MAX_PYTHON_FUNCTIONS << PYTHON_LINE_BITS;
}

static inline uint64_t python_address(uint32_t function, uint32_t line) {
    return PYTHON_SELF + ((uint64_t)function << PYTHON_LINE_BITS) +
           (line >> PYTHON_LINE_BITS ? 0 : line);
}

/* An index into the record's python_functions. */
static inline uint32_t python_function_at(uint64_t address) {
    return (uint32_t)((address - PYTHON_SELF) >> PYTHON_LINE_BITS);
}

static inline uint32_t python_line_at(uint64_t address) {
    return address & ((1 << PYTHON_LINE_BITS) - 1);
}
