/* The lines of a text file, plain or gzipped, with LF or CRLF endings. The file may be a pipe. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct line_input {
    uint64_t number;   /* of the line that was read last, from 1 */
    bool unterminated; /* that line had no newline */
    const char *error; /* why there are no more lines; NULL at a proper end */

    struct gzFile_s *file;
    char *buffer;
    size_t start, end, capacity;
    bool drained;
    const char *read_error;
};

/* Takes over the descriptor. */
void line_input_open(struct line_input *input, int fd);
void line_input_close(struct line_input *input);

/* The next line without its ending, trailing blanks or byte-order mark; NULL if there is none.
 * The caller may change it, and it lasts until the next call. */
char *line_input_next(struct line_input *input);
