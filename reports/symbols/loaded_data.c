/* Applies an object's relocations to copies of its sections; see loaded_data.h. */
#include "reports/symbols/loaded_data.h"

#include <string.h>
#include <sys/param.h>

/* Large tables pass through a buffer of this size, since fresh memory costs more than the reading.
 */
enum { CHUNK_SIZE = 48 << 10, PIECE_SIZE = 4 << 10, WORD = sizeof(uint64_t) };

/* Returns the number of sections that start at or before an address. */
static size_t rank_of(const struct loaded_data *data, uint64_t address) {
    size_t low = 0;
    for (size_t high = data->sections.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (data->sections.items[middle].header.sh_addr <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const struct section *insert(struct loaded_data *data, struct section section) {
    size_t place = rank_of(data, section.header.sh_addr);
    ARRAY_RESERVE(&data->sections, 1);
    struct section *slot = &data->sections.items[place];
    memmove(slot + 1, slot, (data->sections.count++ - place) * sizeof *slot);
    *slot = section;
    return slot;
}

const struct section *loaded_data_add(struct loaded_data *data, const struct elf_file *file,
                                      const char *name) {
    struct section section = elf_file_read_named(file, name);
    return section.data ? insert(data, section) : NULL;
}

/* The offsets are within the section. A structure may begin with a few numbers before its first
 * pointer, or end with some, so a margin is added. */
static void add_part(struct loaded_data *data, const struct elf_file *file,
                     const GElf_Shdr *section, uint64_t start, uint64_t end) {
    enum { MARGIN = 4 * WORD };
    start -= MIN(start, MARGIN);
    struct section part = {.size = MIN(end + MARGIN, section->sh_size) - start,
                           .header.sh_addr = section->sh_addr + start};
    part.data = memory_allocate(part.size + SECTION_PADDING, 1);
    elf_file_read_range(file, part.data, section->sh_offset + start, part.size);
    insert(data, part);
}

static bool has_pointer(const uint64_t *words, size_t count, uint64_t start, uint64_t end) {
    for (size_t i = 0; i < count; i++)
        if (words[i] - start < end - start)
            return true;
    return false;
}

void loaded_data_add_pointers(struct loaded_data *data, const struct elf_file *file,
                              const GElf_Shdr *section, uint64_t start, uint64_t end) {
    uint64_t words[CHUNK_SIZE / WORD], part_start = 0, part_end = 0;
    for (uint64_t at = -section->sh_addr % WORD; at < section->sh_size; at += CHUNK_SIZE) {
        size_t size = MIN(CHUNK_SIZE, section->sh_size - at);
        if (!elf_file_read_range(file, words, section->sh_offset + at, size))
            break;
        for (size_t piece = 0; piece < size; piece += PIECE_SIZE) {
            if (!has_pointer(words + piece / WORD, MIN(PIECE_SIZE, size - piece) / WORD, start,
                             end))
                continue;
            if (part_end != at + piece) {
                if (part_end)
                    add_part(data, file, section, part_start, part_end);
                part_start = at + piece;
            }
            part_end = at + piece + PIECE_SIZE;
        }
    }
    if (part_end)
        add_part(data, file, section, part_start, part_end);
}

static uint8_t *find_word(const struct loaded_data *data, uint64_t address) {
    size_t rank = rank_of(data, address);
    if (!rank)
        return NULL;
    const struct section *section = &data->sections.items[rank - 1];
    uint64_t offset = address - section->header.sh_addr;
    return offset < section->size && section->size - offset >= WORD ? section->data + offset : NULL;
}

/* In constant data, every relocation stores a symbol's address plus a number, or the number alone,
 * so its type need not be looked at. Packed relocations (.relr.dyn) leave that number in place. */
static void apply(struct loaded_data *data, const Elf64_Rela *relocation,
                  const struct elf_symbols *dynamic) {
    const Elf64_Sym *symbols = (const Elf64_Sym *)dynamic->entries.data;
    uint8_t *word = find_word(data, relocation->r_offset);
    size_t index = ELF64_R_SYM(relocation->r_info);
    if (!word || (index && index >= dynamic->entries.size / sizeof *symbols))
        return;
    uint64_t value =
        (uint64_t)relocation->r_addend + (index ? loaded_data_address(symbols, index) : 0);
    memcpy(word, &value, sizeof value);
}

void loaded_data_relocate(struct loaded_data *data, const struct elf_file *file,
                          const struct elf_symbols *dynamic) {
    GElf_Shdr table;
    if (!elf_file_header(file, elf_file_find(file, ".rela.dyn"), &table) &&
        !elf_file_header(file, elf_file_find(file, ".rela"), &table)) /* as Go's linker has it */
        return;
    Elf64_Rela chunk[CHUNK_SIZE / sizeof(Elf64_Rela)];
    for (uint64_t at = 0; at < table.sh_size; at += sizeof chunk) {
        size_t size = MIN(sizeof chunk, table.sh_size - at);
        if (!elf_file_read_range(file, chunk, table.sh_offset + at, size))
            return;
        for (size_t i = 0; i < size / sizeof *chunk; i++)
            apply(data, &chunk[i], dynamic);
    }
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
