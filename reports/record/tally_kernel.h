/* The part of the tally that deals with system calls, page faults and waits. */
#pragma once

#include "reports/record/bank_sums.h"

/* The sums must have their arcs. */
void tally_visit_kernel(const struct bank_sums *sums, const struct tally_visitor *visitor);
