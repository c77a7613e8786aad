/* Allocation that cannot fail; see memory.h. */
#include "reports/base/memory.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

_Noreturn void memory_exhausted(void) {
    (void)fputs("simprof: out of memory\n", stderr);
    _exit(125);
}

static void *checked(void *memory) {
    if (!memory)
        memory_exhausted();
    return memory;
}

void *memory_allocate(size_t count, size_t size) {
    return checked(calloc(count ? count : 1, size));
}

void *memory_resize(void *memory, size_t count, size_t size) {
    return checked(reallocarray(memory, count ? count : 1, size));
}

char *memory_copy_string(const char *text) {
    return checked(strdup(text));
}

char *memory_format_list(const char *format, va_list arguments) {
    char *text = NULL;
    return checked(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *memory_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = memory_format_list(format, arguments);
    va_end(arguments);
    return text;
}

char *memory_join(char *const *words) {
    size_t size = 1;
    for (char *const *word = words; *word; word++)
        size += strlen(*word) + 1;
    char *line = memory_allocate(size, 1), *end = line;
    for (char *const *word = words; *word; word++)
        end = stpcpy(stpcpy(end, word == words ? "" : " "), *word);
    return line;
}

void memory_append(char **text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *more = memory_format_list(format, arguments);
    va_end(arguments);
    size_t length = *text ? strlen(*text) : 0, size = strlen(more) + 1;
    *text = memory_resize(*text, length + size, 1);
    memcpy(*text + length, more, size);
    free(more);
}

FILE *memory_open_stream(char **text, size_t *size) {
    return checked(open_memstream(text, size));
}

void memory_close_stream(FILE *stream) {
    if (fclose(stream) != 0)
        memory_exhausted();
}
