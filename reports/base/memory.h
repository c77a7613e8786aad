/* Allocation for hosted code. Running out of memory ends simprof with one line and status 125. */
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>

_Noreturn void memory_exhausted(void);

/* Returns zeroed memory for count items; release it with free(). */
void *memory_allocate(size_t count, size_t size);
void *memory_resize(void *memory, size_t count, size_t size);
char *memory_copy_string(const char *text);
char *memory_format(const char *format, ...) __attribute__((format(printf, 1, 2)));
char *memory_format_list(const char *format, va_list arguments)
    __attribute__((format(printf, 1, 0)));

/* Joins a NULL-terminated list of words with spaces. The result is allocated. */
char *memory_join(char *const *words);

/* Lengthens allocated text, which may start as NULL. */
void memory_append(char **text, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Opens a stream that gathers text. Once it is closed, *text is allocated and ends in a zero
 * byte. */
FILE *memory_open_stream(char **text, size_t *size);
void memory_close_stream(FILE *stream);
