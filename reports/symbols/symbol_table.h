/* A table of named address ranges that do not overlap. It is filled from ELF symbols, unwind tables
 * and PLT stubs. */
#pragma once

#include "reports/base/array.h"
#include "reports/base/string_pool.h"
#include "reports/symbols/elf_file.h"

/* Of two ranges with the same start, the one of the lower kind names it. */
enum range_kind {
    RANGE_SIZED,   /* a symbol with a size, or a stub */
    RANGE_UNSIZED, /* a label, which reaches to the next range or the end of its section */
    RANGE_UNWIND,  /* a function without a name */
};

struct range {
    uint64_t start, end, entry;
    const char *name; /* as in the file until is_demangled; NULL if there is none */
    uint32_t group;   /* local symbols of one source file share a number; others have 0 */
    uint8_t kind;
    bool is_local, is_demangled;
};

/* A further name of a range. */
struct alias {
    uint64_t start;
    const char *name; /* as in the file */
};

struct symbol_table {
    ARRAY(struct range) ranges;
    ARRAY(struct alias) aliases; /* sorted, in a finished table */
};

/* The demangler's stack grows with the name, and its own limit is too low for real templates. */
enum { LONGEST_MANGLED_NAME = 8192 };

/* A symbol section with its names. */
struct elf_symbols {
    struct section entries, names;
};

struct elf_symbols elf_symbols_read(const struct elf_file *file, size_t section);
void elf_symbols_free(struct elf_symbols *symbols);

/* These add ranges in any order. Names point into the sections, or into the pool. */
void symbol_table_add_functions(struct symbol_table *table, const struct elf_symbols *symbols,
                                const struct elf_file *file);
void symbol_table_add_data(struct symbol_table *table, const struct elf_symbols *symbols);
void symbol_table_add_unwind_ranges(struct symbol_table *table, const struct elf_file *file);

/* Sorts the ranges, picks one name from each set of aliases, and counts f.cold as part of f. */
void symbol_table_finish(struct symbol_table *table);
void symbol_table_free(struct symbol_table *table);

/* Adds to a finished table, and leaves it sorted and without overlaps. */
void symbol_table_add_stubs(struct symbol_table *table, const struct elf_file *file,
                            struct string_pool *names);
