/* Names the stubs of the procedure linkage table, as in "puts@plt".
 *
 * Stubs come in the order of the slots that they jump through, so no instruction is decoded. */
#include "reports/base/sort.h"
#include "reports/symbols/symbol_table.h"

#include <string.h>

struct imports {
    Elf64_Rela *slots;
    size_t count;
    struct elf_symbols symbols;
};

static const char *import_name(const struct symbol_table *table, const struct imports *imports,
                               const Elf64_Rela *slot) {
    size_t index = ELF64_R_SYM(slot->r_info);
    if (!index) { /* an indirect function, known by its resolver's address */
        size_t rank = ARRAY_RANK(&table->ranges, (uint64_t)slot->r_addend);
        const struct range *resolver = rank ? &table->ranges.items[rank - 1] : NULL;
        return resolver && resolver->start == (uint64_t)slot->r_addend ? resolver->name : NULL;
    }
    if (index >= imports->symbols.entries.size / sizeof(Elf64_Sym))
        return NULL;
    uint32_t name = ((const Elf64_Sym *)imports->symbols.entries.data)[index].st_name;
    return name < imports->symbols.names.size ? (char *)imports->symbols.names.data + name : NULL;
}

/* Inserts new ranges, and removes the old ones that start within them. */
static void splice_ranges(struct symbol_table *table, const struct symbol_table *stubs) {
    uint64_t start = stubs->ranges.items[0].start, end = ARRAY_LAST(&stubs->ranges).end;
    size_t first = ARRAY_RANK(&table->ranges, start - 1),
           after = ARRAY_RANK(&table->ranges, end - 1);
    ARRAY_RESERVE(&table->ranges, stubs->ranges.count);
    struct range *ranges = table->ranges.items;
    if (first && ranges[first - 1].end > start)
        ranges[first - 1].end = start;
    memmove(ranges + first + stubs->ranges.count, ranges + after,
            (table->ranges.count - after) * sizeof *ranges);
    memcpy(ranges + first, stubs->ranges.items, stubs->ranges.count * sizeof *ranges);
    table->ranges.count += stubs->ranges.count - (after - first);
}

/* Finds the sizes of a stub and of the header before the first. The layouts are: the usual one;
 * that of .plt.sec; mold's; lld's with retpolines; that of a static program; and Arm's with
 * landing pads or signatures. Arm's usual one is the same as mold's. */
static bool find_layout(const GElf_Shdr *section, size_t count, uint64_t *size, uint64_t *header) {
    static const uint8_t layouts[][2] = {{16, 16}, {16, 0},  {16, 32}, {32, 48},
                                         {8, 0},   {24, 32}, {24, 0}};
    for (size_t i = 0; i < LENGTH_OF(layouts); i++) {
        *size = layouts[i][0];
        *header = layouts[i][1];
        if (*header + *size * count == section->sh_size)
            return true;
    }
    return false;
}

static bool is_mapped(const GElf_Shdr *section) {
    return section->sh_addr && section->sh_addr + section->sh_size > section->sh_addr;
}

static void add_section(struct symbol_table *table, const struct imports *imports,
                        const GElf_Shdr *section, struct string_pool *names) {
    uint64_t size, header_size;
    if (!is_mapped(section) || !find_layout(section, imports->count, &size, &header_size))
        return;
    struct symbol_table stubs = {0};
    ARRAY(char) text = {0};
    for (size_t i = 0; i < imports->count; i++) {
        uint64_t start = section->sh_addr + header_size + i * size;
        const char *name = import_name(table, imports, &imports->slots[i]);
        if (name) {
            size_t length = strcspn(name, "@");
            ARRAY_RESERVE(&text, length + sizeof "@plt");
            memcpy(mempcpy(text.items, name, length), "@plt", sizeof "@plt");
            name = string_pool_text(names, string_pool_add(names, text.items));
        }
        ARRAY_PUSH(
            &stubs.ranges,
            (struct range){.start = start, .end = start + size, .entry = start, .name = name});
    }
    splice_ranges(table, &stubs);
    ARRAY_FREE(&stubs.ranges);
    ARRAY_FREE(&text);
}

/* No table lists the stubs of some sections, so they share one name. */
static void add_unlisted(struct symbol_table *table, const struct elf_file *file,
                         const char *section_name, const char *name) {
    GElf_Shdr section;
    if (!elf_file_header(file, elf_file_find(file, section_name), &section) || !is_mapped(&section))
        return;
    struct range all = {.start = section.sh_addr,
                        .end = section.sh_addr + section.sh_size,
                        .entry = section.sh_addr,
                        .name = name};
    splice_ranges(table, &(struct symbol_table){.ranges = {.items = &all, .count = 1}});
}

/* Descriptors of thread-local variables are listed among the slots, but have no stub. One without a
 * symbol differs from an indirect function in that it points at no code. */
static void drop_descriptors(struct imports *imports, const struct elf_file *file) {
    const Elf64_Sym *symbols = (const Elf64_Sym *)imports->symbols.entries.data;
    GElf_Shdr text = {0};
    elf_file_header(file, elf_file_find(file, ".text"), &text);
    size_t kept = 0;
    for (size_t i = 0; i < imports->count; i++) {
        size_t index = ELF64_R_SYM(imports->slots[i].r_info);
        bool is_descriptor = index ? index < imports->symbols.entries.size / sizeof *symbols &&
                                         ELF64_ST_TYPE(symbols[index].st_info) == STT_TLS
                                   : (uint64_t)imports->slots[i].r_addend < text.sh_addr;
        if (!is_descriptor)
            imports->slots[kept++] = imports->slots[i];
    }
    imports->count = kept;
}

/* The section may end in the code that binds thread-local descriptors lazily. That is no stub, so
 * it is cut off. */
static void drop_descriptor_binder(GElf_Shdr *section, const struct elf_file *file) {
    struct section dynamic = elf_file_read_named(file, ".dynamic");
    const Elf64_Dyn *entries = (const Elf64_Dyn *)dynamic.data;
    for (size_t i = 0; i < dynamic.size / sizeof *entries; i++)
        if (entries[i].d_tag == DT_TLSDESC_PLT &&
            entries[i].d_un.d_ptr - section->sh_addr < section->sh_size)
            section->sh_size = entries[i].d_un.d_ptr - section->sh_addr;
    free(dynamic.data);
}

void symbol_table_add_stubs(struct symbol_table *table, const struct elf_file *file,
                            struct string_pool *names) {
    struct section relocations = elf_file_read_named(file, ".rela.plt");
    struct imports imports = {(Elf64_Rela *)relocations.data, relocations.size / sizeof(Elf64_Rela),
                              elf_symbols_read(file, relocations.header.sh_link)};
    drop_descriptors(&imports, file);
    sort_by_key(imports.slots, imports.count, sizeof *imports.slots);
    static const char *const sections[] = {".plt", ".plt.sec"};
    for (size_t i = 0; imports.count && i < LENGTH_OF(sections); i++) {
        GElf_Shdr section;
        if (!elf_file_header(file, elf_file_find(file, sections[i]), &section))
            continue;
        drop_descriptor_binder(&section, file);
        add_section(table, &imports, &section, names);
    }
    add_unlisted(table, file, ".plt.got", ".plt.got@plt");
    add_unlisted(table, file, ".iplt", ".iplt@plt");
    elf_symbols_free(&imports.symbols);
    free(relocations.data);
}
