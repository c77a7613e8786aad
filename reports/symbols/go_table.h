/* Function names and source lines from the table that Go's runtime uses for its tracebacks.
 *
 * The runtime needs that table, .gopclntab, so `strip` and `-ldflags=-s -w` both leave it in. */
#pragma once

#include "reports/symbols/symbol_table.h"

struct go_table;

/* Returns NULL if the file has no such table. */
struct go_table *go_table_read(const struct elf_file *file);
void go_table_free(struct go_table *table);

/* The names point into the Go table. */
void go_table_add_functions(const struct go_table *table, struct symbol_table *functions);

/* See symbols_line, symbols_entry_file and symbols_file. */
struct source_line go_table_line(struct go_table *table, uint64_t address);
uint32_t go_table_entry_file(struct go_table *table, uint64_t entry);
const char *go_table_file(const struct go_table *table, uint32_t file);
