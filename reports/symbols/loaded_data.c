/* Applies an object's relocations to copies of its sections; see loaded_data.h. */
#include "reports/symbols/loaded_data.h"

#include <string.h>

const struct section *loaded_data_add(struct loaded_data *data, const struct elf_file *file,
                                      const char *name) {
    struct section section = elf_file_read_named(file, name);
    if (!section.data)
        return NULL;
    ARRAY_PUSH(&data->sections, section);
    return &ARRAY_LAST(&data->sections);
}

static uint8_t *find_word(const struct loaded_data *data, uint64_t address) {
    ARRAY_EACH (const struct section, section, &data->sections) {
        uint64_t offset = address - section->header.sh_addr;
        if (offset < section->size && section->size - offset >= sizeof(uint64_t))
            return section->data + offset;
    }
    return NULL;
}

/* In constant data, every relocation stores a symbol's address plus a number, or the number alone,
 * so its type need not be looked at. Packed relocations (.relr.dyn) leave that number in place. */
void loaded_data_relocate(struct loaded_data *data, const struct elf_file *file,
                          const struct elf_symbols *dynamic) {
    const Elf64_Sym *symbols = (const Elf64_Sym *)dynamic->entries.data;
    size_t symbol_count = dynamic->entries.size / sizeof *symbols;
    struct section table = elf_file_read_named(file, ".rela.dyn");
    if (!table.data)
        table = elf_file_read_named(file, ".rela"); /* Go's linker calls it that */
    const Elf64_Rela *relocations = (const Elf64_Rela *)table.data;
    for (size_t i = 0; i < table.size / sizeof *relocations; i++) {
        uint8_t *word = find_word(data, relocations[i].r_offset);
        size_t index = ELF64_R_SYM(relocations[i].r_info);
        if (!word || (index && index >= symbol_count))
            continue;
        uint64_t value =
            (uint64_t)relocations[i].r_addend + (index ? loaded_data_address(symbols, index) : 0);
        memcpy(word, &value, sizeof value);
    }
    free(table.data);
}

void loaded_data_free(struct loaded_data *data) {
    ARRAY_EACH (struct section, section, &data->sections) {
        free(section->data);
    }
    ARRAY_FREE(&data->sections);
}

uint64_t loaded_data_word(const struct loaded_data *data, uint64_t address) {
    const uint8_t *word = find_word(data, address);
    uint64_t value = 0;
    if (word)
        memcpy(&value, word, sizeof value);
    return value;
}

const Elf64_Sym *loaded_data_import(const struct elf_symbols *dynamic, uint64_t pointer) {
    const Elf64_Sym *symbols = (const Elf64_Sym *)dynamic->entries.data;
    uint64_t index = (pointer - LOADED_DATA_IMPORTS) >> 24;
    return index < dynamic->entries.size / sizeof *symbols ? &symbols[index] : NULL;
}
