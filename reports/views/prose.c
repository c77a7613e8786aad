/* Cuts or wraps a line of text to the terminal's width; see prose.h. */
#include "reports/views/prose.h"

#include "reports/base/memory.h"
#include "reports/base/text.h"

#include <stdlib.h>
#include <string.h>

static void write_cut(FILE *out, const char *text, size_t width) {
    char *fitted = text_fit(text, width);
    fputs(fitted, out);
    free(fitted);
}

static void write_wrapped(FILE *out, char *text, size_t width) {
    size_t used = 0;
    for (char *rest = text, *word; (word = strsep(&rest, " "));) {
        char *fitted = text_fit_path(word, width);
        size_t size = text_width(fitted);
        bool wraps = used && used + 1 + size > width;
        fprintf(out, "%s%s", wraps ? "\n" : used ? " " : "", fitted);
        used = wraps || !used ? size : used + 1 + size;
        free(fitted);
    }
}

void prose_print(FILE *out, enum prose_overflow overflow, enum terminal_style style,
                 const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = memory_format_list(format, arguments);
    va_end(arguments);
    terminal_start_line(out, style);
    if (overflow == PROSE_CUT)
        write_cut(out, text, terminal_width(out));
    else
        write_wrapped(out, text, terminal_width(out));
    terminal_end_line(out, style);
    free(text);
}
