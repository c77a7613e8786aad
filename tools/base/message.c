/* Formats a message as one harmless line, and writes it to stderr. */
#include "tools/base/message.h"

#include "reports/base/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__attribute__((format(printf, 1, 0))) static void print_line(const char *format, va_list values) {
    char text[8192];
    vsnprintf(text, sizeof text, format, values);
    char *printable = text_printable(text);
    fprintf(stderr, "simprof: %s\n", printable);
    free(printable);
}

void message(const char *format, ...) {
    va_list values;
    va_start(values, format);
    print_line(format, values);
    va_end(values);
}

int message_error(const char *format, ...) {
    va_list values;
    va_start(values, format);
    print_line(format, values);
    va_end(values);
    return STATUS_FAILED;
}

void message_fatal(const char *format, ...) {
    va_list values;
    va_start(values, format);
    print_line(format, values);
    va_end(values);
    exit(STATUS_FAILED);
}

int finish_standard_output(void) {
    if (fflush(stdout) != 0 || ferror(stdout))
        return message_error("cannot write to standard output: %s", strerror(errno));
    return 0;
}
