/* Reads through zlib, which passes plain files through, and cuts lines in place. */
#include "reports/callgrind/line_input.h"

#include "reports/base/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum { CHUNK_SIZE = 1 << 17, LONGEST_LINE = 1 << 24 };

void line_input_open(struct line_input *input, int fd) {
    *input = (struct line_input){.file = gzdopen(fd, "rb"), .capacity = CHUNK_SIZE};
    if (!input->file)
        memory_exhausted();
    input->buffer = memory_resize(NULL, input->capacity + 1, 1);
}

void line_input_close(struct line_input *input) {
    gzclose(input->file);
    free(input->buffer);
}

static const char *describe_end(gzFile file) {
    int code = Z_OK;
    gzerror(file, &code);
    switch (code) {
    case Z_OK:
        return NULL;
    case Z_ERRNO:
        return strerror(errno);
    case Z_BUF_ERROR:
        return "the compressed file is truncated";
    default:
        return "the compressed file is damaged";
    }
}

/* Reads more input. An error is reported only after the whole lines before it have been handed
 * out. */
static void refill(struct line_input *input) {
    input->end -= input->start;
    memmove(input->buffer, input->buffer + input->start, input->end);
    input->start = 0;
    if (input->end >= LONGEST_LINE) {
        input->read_error = "the line is longer than 16 MiB";
        input->drained = true;
        return;
    }
    if (input->end > input->capacity / 2) {
        input->capacity *= 2;
        input->buffer = memory_resize(input->buffer, input->capacity + 1, 1);
    }
    char *fresh = input->buffer + input->end;
    int size = gzread(input->file, fresh, (unsigned)(input->capacity - input->end));
    if (size <= 0) {
        input->read_error = describe_end(input->file);
        input->drained = true;
        return;
    }
    const char *zero = memchr(fresh, 0, (size_t)size);
    input->end += zero ? (size_t)(zero - fresh) : (size_t)size;
    if (zero) {
        bool wide = !memcmp(input->buffer, "\xff\xfe", 2) || !memcmp(input->buffer, "\xfe\xff", 2);
        input->read_error = wide ? "the file is in UTF-16: convert it with iconv -f UTF-16 -t UTF-8"
                                 : "a zero byte: the file is damaged, or is not a profile";
        input->drained = true;
    }
}

char *line_input_next(struct line_input *input) {
    char *end;
    while (!(end = memchr(input->buffer + input->start, '\n', input->end - input->start)) &&
           !input->drained)
        refill(input);
    char *line = input->buffer + input->start;
    if (end) {
        input->start = (size_t)(end + 1 - input->buffer);
    } else if (input->read_error || input->start == input->end) {
        input->error = input->read_error;
        input->number += input->error != NULL;
        return NULL;
    } else if (!input->number && memchr(line, '\r', input->end - input->start - 1)) {
        input->error = "lines end in CR alone: convert the file with tr '\\r' '\\n'";
        input->number++;
        return NULL;
    } else {
        input->unterminated = true;
        input->start = input->end;
        end = input->buffer + input->end;
    }
    input->number++;
    while (end > line && (end[-1] == '\r' || end[-1] == ' ' || end[-1] == '\t'))
        end--;
    *end = 0;
    /* A byte-order mark can start any line, since files may have been concatenated. */
    return line[0] == '\xef' && line[1] == '\xbb' && line[2] == '\xbf' ? line + 3 : line;
}
