/* Reads an ELF file's symbol table and unwind entries for the tool. Runs outside generated code. */
#include "vm/load/elf_symbols.h"

#include "vm/base/system.h"

static bool fits(const struct elf_view *view, uint64_t offset, uint64_t size, size_t alignment) {
    return offset <= view->size && size <= view->size - offset && offset % alignment == 0;
}

/* NULL if the file has no table of them. */
static const Elf64_Shdr *sections_of(const struct elf_view *view) {
    const Elf64_Ehdr *header = view->header;
    return fits(view, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr), _Alignof(Elf64_Shdr))
               ? (const Elf64_Shdr *)(view->bytes + header->e_shoff)
               : NULL;
}

bool elf_has_section(const struct elf_view *view, const char *name) {
    const Elf64_Shdr *sections = sections_of(view);
    if (!sections || view->header->e_shstrndx >= view->header->e_shnum)
        return false;
    size_t size = strlen(name) + 1;
    for (unsigned i = 0; i < view->header->e_shnum; i++) {
        uint64_t offset = sections[view->header->e_shstrndx].sh_offset + sections[i].sh_name;
        if (fits(view, offset, size, 1) && !memcmp(view->bytes + offset, name, size))
            return true;
    }
    return false;
}

struct elf_symbols elf_symbols_of(const struct elf_view *view) {
    const Elf64_Ehdr *header = view->header;
    struct elf_symbols found = {0};
    const Elf64_Shdr *sections = sections_of(view);
    if (!sections)
        return found;
    for (const Elf64_Shdr *table = sections; table < sections + header->e_shnum; table++) {
        if ((table->sh_type != SHT_SYMTAB && (table->sh_type != SHT_DYNSYM || found.count)) ||
            table->sh_link >= header->e_shnum)
            continue;
        const Elf64_Shdr *names = &sections[table->sh_link];
        if (fits(view, table->sh_offset, table->sh_size, _Alignof(Elf64_Sym)) && names->sh_size &&
            fits(view, names->sh_offset, names->sh_size, 1) &&
            !view->bytes[names->sh_offset + names->sh_size - 1])
            found = (struct elf_symbols){(const Elf64_Sym *)(view->bytes + table->sh_offset),
                                         table->sh_size / sizeof(Elf64_Sym),
                                         (const char *)view->bytes + names->sh_offset,
                                         names->sh_size, table->sh_type == SHT_SYMTAB};
    }
    return found;
}

/* An unwind entry is its length, its parent, a start and a size, the length of any extra data, and
 * then rules. */
enum { CODE_SIZE = 12, EXTRA_DATA = 16 };

/* The last entry whose code starts at or before the address, or NULL. */
static const uint8_t *unwind_entry_before(const struct elf_view *view, uint64_t address,
                                          uint64_t *start) {
    uint32_t low = 0, high = view->unwind_count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (view->unwind_base + view->unwind_table[2 * middle] <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (!low)
        return NULL;
    *start = view->unwind_base + view->unwind_table[2 * low - 2];
    /* The index and the entries share a segment. */
    uint64_t offset = elf_find_segment(view, PT_GNU_EH_FRAME)->p_offset +
                      (uint64_t)(int64_t)view->unwind_table[2 * low - 1];
    return fits(view, offset, EXTRA_DATA + 1, sizeof(uint32_t)) ? view->bytes + offset : NULL;
}

uint64_t elf_function_holding(const struct elf_view *view, uint64_t address) {
    uint64_t start, end, unwind_start;
    elf_function_around(view, address, &start, &end);
    if (start == address || elf_in_stubs(view, address))
        return address;
    const uint8_t *entry = unwind_entry_before(view, address, &unwind_start);
    bool has_label = false;
    struct elf_symbols symbols = elf_symbols_of(view);
    for (size_t i = 0; i < view->symbol_count; i++) {
        const Elf64_Sym *symbol = &view->symbols[i];
        unsigned type = ELF64_ST_TYPE(symbol->st_info);
        if (type == STT_FUNC && address - symbol->st_value < symbol->st_size)
            return greater(start, symbol->st_value);
        /* Symbols such as $x and $d only tell code from data. */
        has_label |= type == STT_NOTYPE && symbol->st_value > start &&
                     symbol->st_value <= address && *elf_symbol_name(&symbols, symbol) != '$';
    }
    /* A label that is in no function gets a row of its own. */
    return !has_label && entry && address - unwind_start < *(const uint32_t *)(entry + CODE_SIZE)
               ? start
               : address;
}

/* A function's rules begin by moving past its first instruction. */
bool elf_is_cold_part(const struct elf_view *view, uint64_t address) {
    enum { ADVANCE = 0x40, LAST_LONG_ADVANCE = 4 };
    uint64_t start;
    const uint8_t *entry = unwind_entry_before(view, address, &start);
    if (!entry)
        return false;
    uint64_t offset = entry - view->bytes, rules = EXTRA_DATA + 1 + entry[EXTRA_DATA];
    return rules < *(const uint32_t *)entry + sizeof(uint32_t) &&
           fits(view, offset + rules, 1, 1) && entry[rules] > LAST_LONG_ADVANCE &&
           (entry[rules] & 0xc0) != ADVANCE;
}
