/* Lays out tables for a terminal, and writes them as Markdown. See table.h. */
#include "reports/views/table.h"

#include "reports/base/text.h"

#include <string.h>

enum { GAP = 2, ROOMY_NAME = 26, ROOMY_PATH = 16, NARROWEST_TEXT = 6, WIDEST_PADDING = 60 };

void table_add_column(struct table *table, const char *heading, enum table_kind kind,
                      unsigned drop_order) {
    ARRAY_PUSH(&table->columns,
               (struct table_column){memory_copy_string(heading), kind, drop_order, 0, false});
}

static void finish_row(struct table *table) {
    while (table->cells.count < table->row_styles.count * table->columns.count)
        ARRAY_PUSH(&table->cells, NULL);
}

void table_add_row(struct table *table, enum terminal_style style) {
    finish_row(table);
    ARRAY_PUSH(&table->row_styles, style);
}

void table_give_cell(struct table *table, char *text) {
    ARRAY_PUSH(&table->cells, text);
}

void table_add_cell(struct table *table, const char *text) {
    table_give_cell(table, *text ? memory_copy_string(text) : NULL);
}

void table_skip_to(struct table *table, enum table_kind kind) {
    while (table->columns.items[table->cells.count % table->columns.count].kind != kind)
        ARRAY_PUSH(&table->cells, NULL);
}

/* Row 0 is the heading. */
static const char *cell_text(const struct table *table, size_t row, size_t column) {
    const char *text = row ? table->cells.items[(row - 1) * table->columns.count + column]
                           : table->columns.items[column].heading;
    return text ? text : "";
}

static void measure(struct table *table) {
    finish_row(table);
    for (size_t i = 0; i < table->columns.count; i++) {
        struct table_column *column = &table->columns.items[i];
        column->is_dropped = true;
        for (size_t row = 0; row <= table->row_styles.count; row++) {
            size_t width = text_width(cell_text(table, row, i));
            column->width = width > column->width ? width : column->width;
            column->is_dropped &= !row || !width;
        }
    }
}

static size_t roomy_width(const struct table_column *column) {
    size_t roomy = column->kind == TABLE_PATH ? ROOMY_PATH : ROOMY_NAME;
    return column->kind == TABLE_NUMBER || column->width < roomy ? column->width : roomy;
}

static size_t total_width(const struct table *table, bool shortened) {
    size_t total = 0;
    ARRAY_EACH (const struct table_column, column, &table->columns) {
        if (!column->is_dropped)
            total += (total ? GAP : 0) + (shortened ? roomy_width(column) : column->width);
    }
    return total;
}

static bool drop_a_column(struct table *table) {
    struct table_column *chosen = NULL;
    ARRAY_EACH (struct table_column, column, &table->columns) {
        if (!column->is_dropped && column->drop_order >= (chosen ? chosen->drop_order : 1))
            chosen = column;
    }
    if (chosen)
        chosen->is_dropped = true;
    return chosen != NULL;
}

/* Narrows one text column. Names are allowed twice the width of paths. */
static bool narrow_a_column(struct table *table) {
    struct table_column *chosen = NULL;
    size_t most = 0;
    ARRAY_EACH (struct table_column, column, &table->columns) {
        size_t share = column->kind == TABLE_PATH ? 2 * column->width : column->width;
        if (!column->is_dropped && column->kind != TABLE_NUMBER && column->width > NARROWEST_TEXT &&
            share > most) {
            chosen = column;
            most = share;
        }
    }
    if (chosen)
        chosen->width--;
    return chosen != NULL;
}

static char *fit(const struct table_column *column, const char *text) {
    if (column->kind == TABLE_PATH && strpbrk(text, "/:"))
        return text_fit_path(text, column->width);
    if (column->kind != TABLE_NAME)
        return text_fit(text, column->width);
    size_t arrow = *text == ' ' ? strspn(text, " <->") : 0;
    arrow = arrow < column->width ? arrow : 0;
    char *name = text_fit_name(text + arrow, column->width - arrow);
    char *fitted = memory_format("%.*s%s", (int)arrow, text, name);
    free(name);
    return fitted;
}

/* In a pipe, names are never cut. A long one overflows its column, so that it does not widen every
 * other row. */
static void print_row(const struct table *table, size_t row, bool is_piped, FILE *out) {
    enum terminal_style style = row ? table->row_styles.items[row - 1] : TERMINAL_BOLD;
    size_t blanks = 0; /* owed, so that no line ends in any */
    terminal_start_line(out, style);
    for (size_t i = 0; i < table->columns.count; i++) {
        const struct table_column *column = &table->columns.items[i];
        if (column->is_dropped)
            continue;
        char *text = fit(column, cell_text(table, row, i));
        size_t width = text_width(text), room = column->width;
        room = is_piped && room > WIDEST_PADDING ? WIDEST_PADDING : room;
        size_t padding = room > width ? room - width : 0;
        blanks += column->kind == TABLE_NUMBER ? padding : 0;
        if (*text) {
            fprintf(out, "%*s%s", (int)blanks, "", text);
            blanks = 0;
        }
        blanks += GAP + (column->kind == TABLE_NUMBER ? 0 : padding);
        free(text);
    }
    terminal_end_line(out, style);
}

static void clear(struct table *table) {
    ARRAY_EACH (struct table_column, column, &table->columns)
        free(column->heading);
    ARRAY_EACH (char *, cell, &table->cells)
        free(*cell);
    ARRAY_FREE(&table->columns);
    ARRAY_FREE(&table->cells);
    ARRAY_FREE(&table->row_styles);
}

void table_write(struct table *table, FILE *out) {
    size_t width = terminal_width(out);
    measure(table);
    while (total_width(table, true) > width && drop_a_column(table))
        continue;
    while (total_width(table, false) > width && narrow_a_column(table))
        continue;
    for (size_t row = 0; table->row_styles.count && row <= table->row_styles.count; row++)
        print_row(table, row, width == TERMINAL_UNLIMITED, out);
    clear(table);
}

static void print_markdown_cell(const char *text, bool is_name, FILE *out) {
    enum { WIDEST_CELL = 100 };
    static const char harmless[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 ,.%+-";
    char *fitted = text_fit_name(text, WIDEST_CELL);
    if (is_name || fitted[strspn(fitted, harmless)])
        text_write_markdown(out, fitted);
    else
        fputs(fitted, out);
    free(fitted);
}

static void print_markdown_row(const struct table *table, size_t row, bool is_rule, FILE *out) {
    for (size_t i = 0; i < table->columns.count; i++) {
        const struct table_column *column = &table->columns.items[i];
        if (column->is_dropped)
            continue;
        fputs("| ", out);
        if (is_rule)
            fputs(column->kind == TABLE_NUMBER ? "---:" : "---", out);
        else
            print_markdown_cell(cell_text(table, row, i),
                                row && (column->kind == TABLE_NAME || column->kind == TABLE_PATH),
                                out);
        putc(' ', out);
    }
    fputs("|\n", out);
}

void table_write_markdown(struct table *table, FILE *out) {
    measure(table);
    for (size_t row = 0; table->row_styles.count && row <= table->row_styles.count; row++) {
        print_markdown_row(table, row, false, out);
        if (!row)
            print_markdown_row(table, row, true, out);
    }
    clear(table);
}
