/* What an output stream can show: how wide it is, and whether it takes colour. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

enum { TERMINAL_UNLIMITED = 1 << 20 };

/* $COLUMNS if it is set, else the terminal's width. A pipe or a file is TERMINAL_UNLIMITED wide,
 * so that scripts get whole names. */
size_t terminal_width(FILE *stream);

enum terminal_style {
    TERMINAL_PLAIN, /* ends any other style */
    TERMINAL_BOLD,
    TERMINAL_DIM,
    TERMINAL_RED,
    TERMINAL_GREEN,
    TERMINAL_YELLOW,
    TERMINAL_CYAN,
};

/* The escape sequence, or "" if the stream takes no colour. A terminal does, unless $NO_COLOR is
 * set or $TERM is dumb. $CLICOLOR_FORCE=1 asks for colour in a pipe. */
const char *terminal_style(FILE *stream, enum terminal_style style);

/* Call these before and after the text of a line that has one style. */
void terminal_start_line(FILE *out, enum terminal_style style);
void terminal_end_line(FILE *out, enum terminal_style style);
