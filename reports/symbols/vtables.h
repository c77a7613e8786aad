/* Says which C++ class a function without a symbol belongs to.
 *
 * Stripping removes a method's name, but not the vtables that point at it, nor the type information
 * that names their classes. */
#pragma once

#include "reports/symbols/symbol_table.h"

struct vtables;

/* Notes the methods that the finished table of functions has no name for. The symbols are those of
 * .dynsym. Returns NULL if there are no such methods. */
struct vtables *vtables_read(const struct elf_file *file, const struct elf_symbols *dynamic,
                             const struct symbol_table *functions);
void vtables_free(struct vtables *vtables);

struct vtable_slot {
    const char *class_name; /* mangled, as a type; NULL if no one class has the function */
    uint32_t index;         /* 0 is the first virtual function */
    uint32_t offset;        /* where in the object the pointer to this vtable lies */
};

struct vtable_slot vtables_find(struct vtables *vtables, uint64_t function);
