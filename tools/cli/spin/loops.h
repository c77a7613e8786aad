/* Decides which of a function's instructions only waited, and how often. */
#pragma once

#include "tools/cli/spin/flow.h"

/* Sets the `spins` of the function's nodes, and returns whether there are any. A loop with
 * fewer turns than `fewest` is left alone. */
bool loops_find_spins(struct flows *flows, uint32_t function, uint64_t fewest);
