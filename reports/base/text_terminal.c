/* Asks the environment and the terminal how to lay out output. See text_terminal.h. */
#include "reports/base/text_terminal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { USUAL_WIDTH = 80 };

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value ? value : "";
}

size_t terminal_width(FILE *stream) {
    long columns = strtol(variable("COLUMNS"), NULL, 10);
    if (columns > 0 && columns < TERMINAL_UNLIMITED)
        return (size_t)columns;
    struct winsize size;
    if (ioctl(fileno(stream), TIOCGWINSZ, &size) != 0)
        return TERMINAL_UNLIMITED;
    return size.ws_col ? size.ws_col : USUAL_WIDTH;
}

static bool has_colour(FILE *stream) {
    if (*variable("NO_COLOR"))
        return false;
    const char *force = variable("CLICOLOR_FORCE");
    if (*force && strcmp(force, "0") != 0)
        return true;
    return isatty(fileno(stream)) && strcmp(variable("TERM"), "dumb") != 0;
}

const char *terminal_style(FILE *stream, enum terminal_style style) {
    static const char *const sequences[] = {
        [TERMINAL_PLAIN] = "\033[0m", [TERMINAL_BOLD] = "\033[1m",   [TERMINAL_DIM] = "\033[2m",
        [TERMINAL_RED] = "\033[31m",  [TERMINAL_GREEN] = "\033[32m", [TERMINAL_YELLOW] = "\033[33m",
        [TERMINAL_CYAN] = "\033[36m",
    };
    return has_colour(stream) ? sequences[style] : "";
}

void terminal_start_line(FILE *out, enum terminal_style style) {
    if (style != TERMINAL_PLAIN)
        fputs(terminal_style(out, style), out);
}

void terminal_end_line(FILE *out, enum terminal_style style) {
    if (style != TERMINAL_PLAIN)
        fputs(terminal_style(out, TERMINAL_PLAIN), out);
    putc('\n', out);
}
