/* A table that fits the terminal: it drops the columns that matter least, then shortens text.
 * A zeroed table is empty. Cells may hold any bytes. */
#pragma once

#include "reports/base/array.h"
#include "reports/base/text_terminal.h"

enum table_kind { TABLE_NUMBER, TABLE_NAME, TABLE_PATH, TABLE_TEXT };

struct table_column {
    char *heading;
    enum table_kind kind;
    unsigned drop_order; /* the highest goes first, and 0 never */
    size_t width;
    bool is_dropped;
};

struct table {
    ARRAY(struct table_column) columns;
    ARRAY(char *) cells; /* row after row */
    ARRAY(enum terminal_style) row_styles;
};

void table_add_column(struct table *table, const char *heading, enum table_kind kind,
                      unsigned drop_order);

/* Starts a row. Cells that the last row lacks are empty. */
void table_add_row(struct table *table, enum terminal_style style);
void table_add_cell(struct table *table, const char *text);
/* Adds a cell, and takes ownership of its allocated text. */
void table_give_cell(struct table *table, char *text);
/* Adds empty cells up to the next column of that kind, which must exist. */
void table_skip_to(struct table *table, enum table_kind kind);

/* Both leave the table empty. Columns with nothing in them are left out. */
void table_write(struct table *table, FILE *out);
void table_write_markdown(struct table *table, FILE *out);
