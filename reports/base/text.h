/* Writing text that came from a profiled program, and numbers for people.
 *
 * Names are arbitrary bytes. Each writer here keeps them inert in its format: invalid UTF-8,
 * control characters and bidirectional overrides never reach the output as they are. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* Unsafe characters are spelled out, as \x1b or \u202e. */
void text_write_terminal(FILE *out, const char *text);

/* Writes a JSON string with its quotes, which is also safe inside an HTML script element. */
void text_write_json(FILE *out, const char *text);

/* Writes one cell, quoted if need be. Text that a spreadsheet would run as a formula gets a leading
 * '. */
void text_write_csv(FILE *out, const char *text);

/* Writes text for use as an element's content or a quoted attribute. */
void text_write_html(FILE *out, const char *text);

/* Writes a code span that is also safe in a table's cell. */
void text_write_markdown(FILE *out, const char *text);

/* The rest return allocated text that is safe for a terminal. */
char *text_printable(const char *text);

/* At most `columns` wide. A name loses its parameters first, then its template arguments, and
 * then its namespaces or its middle. A path loses its beginning, and other text its end. */
char *text_fit_name(const char *name, size_t columns);
char *text_fit_path(const char *path, size_t columns);
char *text_fit(const char *text, size_t columns);

/* Returns the columns that text takes once it is made printable. */
size_t text_width(const char *text);

/* Returns the part of a path after its last slash. */
const char *text_base_name(const char *path);

/* Returned by value, for use in an argument list: printf("%s", text_count(n).text). */
struct text_number {
    char text[32];
};

struct text_number text_count(uint64_t value);                  /* 1,234,567 */
struct text_number text_rounded(uint64_t value);                /* 1.23M */
struct text_number text_percent(uint64_t part, uint64_t whole); /* 12.34%, or - with no whole */

static inline double percent_of(uint64_t part, uint64_t whole) {
    return whole ? 100.0 * (double)part / (double)whole : 0;
}
