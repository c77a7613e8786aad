/* Reads the offsets that CPython publishes for debuggers since 3.13. They are its _Py_DebugOffsets,
 * at the start of _PyRuntime. */
#pragma once

#include "tools/sim/python/offsets.h"

#include <stdbool.h>

enum { FIRST_PUBLISHING_MINOR = 13, PUBLISHED_WORDS = 512 };

/* Returns false unless the words describe all that is needed. */
bool published_offsets_read(const uint64_t words[PUBLISHED_WORDS], struct python_offsets *offsets);
