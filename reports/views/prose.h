/* Text outside a table, laid out for the terminal's width. It may hold any bytes. */
#pragma once

#include "reports/base/text_terminal.h"

enum prose_overflow { PROSE_CUT, PROSE_WRAPPED };

__attribute__((format(printf, 4, 5))) void prose_print(FILE *out, enum prose_overflow overflow,
                                                       enum terminal_style style,
                                                       const char *format, ...);

/* Prints one line, cut short if it is too wide. */
#define print_fitted(out, ...) prose_print(out, PROSE_CUT, __VA_ARGS__)
/* Prints text that must not be lost, wrapped over as many lines as it needs. */
#define print_wrapped(out, ...) prose_print(out, PROSE_WRAPPED, __VA_ARGS__)
