/* The inclusive cost of a group of functions, such as a library's or a source file's.
 *
 * It is the cost of the calls that enter the group while none of its functions is active. Where a
 * function outside calls in both then and from under the group, the profile cannot tell the two
 * apart: the result is then an upper bound, and is marked as approximate. It still leaves out the
 * threads, and the parts of threads, whose calls never lead to the group. */
#pragma once

#include "reports/analysis/hot_spots.h"

/* Sets the inclusive cost of each group's row. A function's group may be MAP_ABSENT. */
void call_groups_measure(const struct call_graph *graph, const uint32_t *group_of_function,
                         struct hot_spot *groups, size_t group_count);
