/* Which inlined calls an address lies in, from .debug_info.
 *
 * A unit is searched for its functions when one of its addresses is first asked about, and a
 * function's inlined calls are read when one of its own is. Strings live as long as the table. */
#pragma once

#include <stdint.h>

struct elf_file;
struct inline_table;
struct line_table;

struct inlined_function {
    /* Demangled and qualified. If a function is inlined within itself, as one generic function
     * often is, the inner ones are f'2, f'3 and so on. */
    const char *name;
    const char *file; /* of its definition; empty if unknown */
    uint32_t line;
};

struct inlined_call {
    const char *file; /* of the call; empty if unknown */
    uint32_t line;
    uint32_t outer;    /* the call that this one is in, or 0 if it is in the real function */
    uint32_t function; /* equal for equal names and files */
};

/* Also reads the file's line table, unless *lines is that already. It must outlive the result.
 * Either is NULL if the file lacks it. */
struct inline_table *inline_table_read(const struct elf_file *file, struct line_table **lines);
void inline_table_free(struct inline_table *table);

/* Returns the number of the innermost call at an address, or 0 if its code is not inlined. The
 * answer is the same up to *end. Lookups are fastest in rising order of address. */
uint32_t inline_table_find(struct inline_table *table, uint64_t address, uint64_t *end);

struct inlined_call inline_table_call(const struct inline_table *table, uint32_t number);
struct inlined_function inline_table_function(const struct inline_table *table, uint32_t number);
