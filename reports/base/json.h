/* Writes JSON to a stream, and takes care of commas, quotes and escapes.
 *
 *     struct json json = {.out = stdout};
 *     json_open(&json, NULL, '{');
 *     json_text(&json, "name", name);
 *     json_unsigned(&json, "calls", calls);
 *     json_finish(&json, '}');
 *
 * Each function that writes a value takes its key, which is NULL outside an object. Nothing is
 * indented automatically: the caller chooses where lines break, so that a row can be one line. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum json_spacing {
    JSON_SPACED,  /* {"a": 1, "b": 2} */
    JSON_COMPACT, /* {"a":1,"b":2} */
    JSON_AS_PERF, /* {"a" : 1, "b" : 2} */
};

struct json {
    FILE *out;
    enum json_spacing spacing; /* may be changed between values */

    bool needs_comma;
    const char *line_break; /* from json_break, and not yet written */
};

/* These start and end an object or an array, according to the bracket. */
void json_open(struct json *json, const char *key, char bracket);
void json_close(struct json *json, char bracket);

/* Closes the outermost value and ends the line. Another document may follow. */
void json_finish(struct json *json, char bracket);

/* Puts this white space, such as "\n  ", before the next value or closing bracket. */
void json_break(struct json *json, const char *white_space);

/* Writes any bytes as a string, escaped as text.h describes. NULL becomes null. */
void json_text(struct json *json, const char *key, const char *text);

/* Writes a string of simprof's own, which must need no escapes. Unlike json_text, this leaves a
 * '<' as it is, for scripts that search the output for "<not counted>". */
void json_literal(struct json *json, const char *key, const char *text);

void json_bool(struct json *json, const char *key, bool value);
void json_unsigned(struct json *json, const char *key, uint64_t value);
void json_signed(struct json *json, const char *key, int64_t value);

/* Writes a number in a printf format, such as "%.2f". NAN becomes null. */
void json_real(struct json *json, const char *key, const char *format, double value);
