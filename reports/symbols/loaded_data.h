/* An object's constant data as the dynamic loader would leave it, with its pointers relocated.
 *
 * The object is taken to be loaded at the addresses that its file gives. */
#pragma once

#include "reports/symbols/symbol_table.h"

struct loaded_data {
    ARRAY(struct section) sections; /* or parts of them, in order of address */
};

/* Adds the section of that name, if the file has one. Returns it until the next is added, or NULL.
 */
const struct section *loaded_data_add(struct loaded_data *data, const struct elf_file *file,
                                      const char *name);
/* Adds only those parts of a section that hold a pointer into a range of addresses.
 * The rest of a program's .rodata can be tens of megabytes of text and tables. */
void loaded_data_add_pointers(struct loaded_data *data, const struct elf_file *file,
                              const GElf_Shdr *section, uint64_t start, uint64_t end);
/* Fills in the pointers of the sections that were added. The symbols are those of .dynsym. */
void loaded_data_relocate(struct loaded_data *data, const struct elf_file *file,
                          const struct elf_symbols *dynamic);
void loaded_data_free(struct loaded_data *data);

/* Returns the eight bytes at an address, or 0 if no section holds them. */
uint64_t loaded_data_word(const struct loaded_data *data, uint64_t address);

/* A symbol from another object has no address here, so it gets a made-up one that tells its index
 * in .dynsym. */
#define LOADED_DATA_IMPORTS (UINT64_C(1) << 62)

static inline uint64_t loaded_data_address(const Elf64_Sym *symbols, size_t index) {
    return symbols[index].st_shndx == SHN_UNDEF ? LOADED_DATA_IMPORTS | (uint64_t)index << 24
                                                : symbols[index].st_value;
}

/* Returns the imported symbol that a pointer leads to, or NULL. */
const Elf64_Sym *loaded_data_import(const struct elf_symbols *dynamic, uint64_t pointer);
