/* The symbols that Fedora, RHEL and Android keep in a stripped file ("MiniDebugInfo"). */
#pragma once

#include "reports/symbols/symbol_table.h"

/* Returns the symbols in .gnu_debugdata, and adds their functions to the table. They are those that
 * .dynsym lacks. */
struct elf_symbols mini_debug_read(const struct elf_file *file, struct symbol_table *functions);
