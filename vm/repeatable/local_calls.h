#pragma once

#include "vm/base/system.h"

/* Whether a call surely neither waits for another process nor gives one something to read. It knows
 * the frequent ones, and says no to the rest. */
bool call_is_lone(const struct isa_call *call);
