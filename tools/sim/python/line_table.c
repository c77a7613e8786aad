/* Decodes CPython's three formats of line table: steps (3.9), ranges (3.10) and locations (since
 * 3.11). It only reads the table that it is given, and may run on the probe stack. */
#include "tools/sim/python/line_table.h"

static uint8_t take(struct line_reader *reader) {
    return reader->next < reader->end ? *reader->next++ : 0;
}

/* Reads a signed number that is stored six bits to a byte, lowest first, with its sign in the
 * lowest bit. */
static int64_t take_signed(struct line_reader *reader) {
    uint64_t value = 0;
    for (unsigned shift = 0, byte = 64; byte & 64 && shift < 32; shift += 6) {
        byte = take(reader);
        value |= (uint64_t)(byte & 63) << shift;
    }
    return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

/* Each of these returns the length of one entry, and sets its line. */

static uint32_t read_step(struct line_reader *reader, int64_t *line) {
    uint32_t length = take(reader);
    /* A long stretch is cut into steps of 255 bytes, which split an instruction. */
    for (; length % 2 && reader->next < reader->end; length += take(reader))
        reader->running_line += (int8_t)take(reader);
    *line = reader->running_line;
    reader->running_line += (int8_t)take(reader);
    return length / 2;
}

static uint32_t read_range(struct line_reader *reader, int64_t *line) {
    enum { NO_LINE = -128 };
    uint32_t length = take(reader);
    int8_t step = (int8_t)take(reader);
    reader->running_line += step == NO_LINE ? 0 : step;
    *line = step == NO_LINE ? 0 : reader->running_line;
    return length / 2;
}

static uint32_t read_location(struct line_reader *reader, int64_t *line) {
    enum { FIRST_STEP = 10, NO_COLUMNS = 13, LONG_FORM = 14, NO_LINE = 15, STARTS_ENTRY = 128 };
    unsigned head = take(reader), kind = head >> 3 & 15;
    if (kind == NO_COLUMNS || kind == LONG_FORM)
        reader->running_line += take_signed(reader);
    else if (kind >= FIRST_STEP && kind < NO_COLUMNS)
        reader->running_line += kind - FIRST_STEP;
    *line = kind == NO_LINE ? 0 : reader->running_line;
    while (reader->next < reader->end && !(*reader->next & STARTS_ENTRY))
        reader->next++;
    return (head & 7) + 1;
}

bool line_table_next(struct line_reader *reader) {
    uint32_t left = reader->instruction_count - reader->stop, length = 0;
    int64_t line = 0;
    if (!left)
        return false;
    while (!length && reader->next < reader->end)
        length = reader->format == LINES_STEPS    ? read_step(reader, &line)
                 : reader->format == LINES_RANGES ? read_range(reader, &line)
                                                  : read_location(reader, &line);
    if (!length)
        line = reader->format == LINES_STEPS ? reader->running_line : 0;
    reader->start = reader->stop;
    reader->stop += length && length < left ? length : left;
    reader->line = line > 0 && line <= INT32_MAX ? (uint32_t)line : 0;
    return true;
}
