/* Notices a program that chooses how much work to do by the clock, as benchmark harnesses do. When
 * its code gets slower it runs fewer iterations, so its totals say nothing of the change. */
#pragma once

#include "reports/analysis/gate.h"

/* Whether the program ran a function that reads a clock. This is quick, and needs no call graph. */
bool pacing_is_possible(const struct profile *profile);

/* Warns if both runs read the clock and their hottest counts moved, unless the gate is safe from
 * that. The comparison must be inclusive and complete, with instructions as its first metric if the
 * profiles have them. */
void remark_on_pacing(const struct comparison *functions, const struct gate *gate,
                      struct remarks *warnings);
