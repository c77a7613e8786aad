/* Finds inlined code that lies on the same source line as an inlined call that it runs in, as when
 * a line passes a lambda to an algorithm. The line's inclusive cost must count that code only once.
 */
#pragma once

#include "reports/analysis/call_graph.h"

struct nested_lines_visitor {
    const struct call_graph *graph;
    const bool *callers; /* by function: whose calls count */
    void *context;
    /* Gets each such self cost or call. */
    void (*visit)(void *context, uint32_t function, struct profile_position position,
                  uint32_t values);
};

void nested_lines_visit(const struct profile_part *part,
                        const struct nested_lines_visitor *visitor);
