/* Decodes the tables in which CPython's code objects map instructions to lines. */
#pragma once

#include "tools/sim/python/offsets.h"

#include <stdbool.h>

struct line_reader {
    enum line_format format;
    const uint8_t *next, *end;
    uint32_t instruction_count;
    int64_t running_line; /* start it at the code's first line */

    /* The range just read, in two-byte instructions. Its line is 0 if it has none. */
    uint32_t start, stop, line;
};

/* Ranges are never empty, and follow each other until they cover all instructions, whatever the
 * table holds. Returns false after the last. */
bool line_table_next(struct line_reader *reader);
