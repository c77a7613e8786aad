/* Reads the two kinds of file in which a JIT names its code. */
#pragma once

#include "reports/symbols/symbol_table.h"
#include "reports/symbols/symbols.h"

#include <stdio.h>

/* Fills an empty table, and leaves it sorted and without overlaps. */
void jit_names_read(struct symbol_table *table, const struct jit_files *files,
                    struct string_pool *names);

/* These append a range for each entry, in the order of the file. Damage costs only names. */
void perf_map_read(struct symbol_table *table, FILE *in, struct string_pool *names);
void jitdump_read(struct symbol_table *table, FILE *in, struct string_pool *names);

void jit_names_add(struct symbol_table *table, uint64_t start, uint64_t size, const char *name);
