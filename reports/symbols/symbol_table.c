/* Makes one flat list of ranges out of ELF symbols, which may alias, nest and lack sizes. */
#include "reports/symbols/symbol_table.h"

#include "reports/base/map.h"
#include "reports/base/sort.h"

#include <string.h>

struct elf_symbols elf_symbols_read(const struct elf_file *file, size_t section) {
    struct section entries = elf_file_read(file, section);
    return (struct elf_symbols){entries, elf_file_read(file, entries.header.sh_link)};
}

void elf_symbols_free(struct elf_symbols *symbols) {
    free(symbols->entries.data);
    free(symbols->names.data);
    *symbols = (struct elf_symbols){0};
}

/* Returns false for a symbol that is undefined or has no name. */
static bool describe(const struct elf_symbols *symbols, const Elf64_Sym *symbol,
                     struct range *range) {
    if (symbol->st_shndx == SHN_UNDEF || symbol->st_name >= symbols->names.size)
        return false;
    *range = (struct range){
        .start = symbol->st_value,
        .end = symbol->st_value + symbol->st_size,
        .entry = symbol->st_value,
        .name = (const char *)symbols->names.data + symbol->st_name,
        .kind = symbol->st_size ? RANGE_SIZED : RANGE_UNSIZED,
        .is_local = ELF64_ST_BIND(symbol->st_info) == STB_LOCAL,
    };
    return *range->name;
}

void symbol_table_add_functions(struct symbol_table *table, const struct elf_symbols *symbols,
                                const struct elf_file *file) {
    const Elf64_Sym *entries = (const Elf64_Sym *)symbols->entries.data;
    uint32_t group = 0;
    for (size_t i = 0; i < symbols->entries.size / sizeof *entries; i++) {
        unsigned type = ELF64_ST_TYPE(entries[i].st_info);
        group += type == STT_FILE;
        struct range range;
        if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) ||
            !describe(symbols, &entries[i], &range))
            continue;
        if (type == STT_NOTYPE || range.kind == RANGE_UNSIZED) {
            GElf_Shdr section;
            /* Names that begin with these characters mark places for the linker. */
            if (*range.name == '$' || *range.name == '.' ||
                !elf_file_header(file, entries[i].st_shndx, &section) ||
                !(section.sh_flags & SHF_EXECINSTR) || range.start < section.sh_addr)
                continue;
            if (range.kind == RANGE_UNSIZED)
                range.end = section.sh_addr + section.sh_size;
        }
        range.group = range.is_local ? group : 0;
        if (range.start < range.end)
            ARRAY_PUSH(&table->ranges, range);
    }
}

void symbol_table_add_data(struct symbol_table *table, const struct elf_symbols *symbols) {
    const Elf64_Sym *entries = (const Elf64_Sym *)symbols->entries.data;
    for (size_t i = 0; i < symbols->entries.size / sizeof *entries; i++) {
        struct range range;
        if (ELF64_ST_TYPE(entries[i].st_info) == STT_OBJECT &&
            describe(symbols, &entries[i], &range) && range.start < range.end)
            ARRAY_PUSH(&table->ranges, range);
    }
}

/* One @ marks a version that is kept for old programs only, as in cfree@GLIBC_2.2.5.
 * __GI_ marks an alias for use inside glibc. */
static bool is_obscure(const char *name) {
    const char *version = strchr(name, '@');
    return (version && version[1] != '@') || !strncmp(name, "__GI_", strlen("__GI_"));
}

/* Orders aliases so that the name which a programmer would have written comes first. */
static int compare_aliases(const struct range *a, const struct range *b) {
    if (a->kind != b->kind || a->kind == RANGE_UNWIND)
        return COMPARE(a->kind, b->kind);
    int order = COMPARE(is_obscure(a->name), is_obscure(b->name));
    if (!order)
        order = COMPARE(strspn(a->name, "_"), strspn(b->name, "_"));
    if (!order)
        order = COMPARE(a->is_local, b->is_local);
    if (!order)
        order = COMPARE(strcspn(a->name, "@"), strcspn(b->name, "@"));
    return order ? order : strcmp(a->name, b->name);
}

static void drop_aliases(struct symbol_table *table) {
    size_t kept = 0;
    ARRAY_EACH (struct range, range, &table->ranges) {
        struct range *last = kept ? &table->ranges.items[kept - 1] : NULL;
        if (!last || last->start != range->start) {
            table->ranges.items[kept++] = *range;
            continue;
        }
        struct range loser = *range;
        if (compare_aliases(range, last) < 0) {
            loser = *last;
            *last = *range;
        }
        if (loser.name)
            ARRAY_PUSH(&table->aliases, (struct alias){loser.start, loser.name});
        if (last->kind == RANGE_UNSIZED && loser.kind == RANGE_UNWIND) {
            last->end = loser.end;
            last->kind = RANGE_SIZED;
        }
    }
    table->ranges.count = kept;
}

/* The length of the function's name in "f.cold" or "f.cold.2"; 0 for other names. */
static size_t cold_prefix_length(const char *name) {
    for (const char *dot = name; (dot = strchr(dot, '.')); dot++) {
        if (strncmp(dot, ".cold", strlen(".cold")) != 0)
            continue;
        const char *rest = dot + strlen(".cold");
        if (!rest[strspn(rest, ".0123456789")])
            return (size_t)(dot - name);
    }
    return 0;
}

/* Aliases must still be there, since the cold part may be named after any of them. Static functions
 * may share a name, so one from the same source file is preferred. */
static void find_owners_of_cold_parts(struct symbol_table *table) {
    struct map cold_parts = {0};
    ARRAY_EACH (struct range, range, &table->ranges) {
        /* A cold part is never exported, and most of a stripped library's names are. */
        size_t length = range->is_local ? cold_prefix_length(range->name) : 0;
        if (!length)
            continue;
        uint64_t hash = string_hash(range->name, length);
        map_set(&cold_parts, hash, range->group, (uint32_t)(range - table->ranges.items));
        map_set(&cold_parts, hash, UINT64_MAX, (uint32_t)(range - table->ranges.items));
    }
    for (size_t i = 0; cold_parts.count && i < table->ranges.count; i++) {
        const struct range *owner = &table->ranges.items[i];
        if (!owner->name)
            continue;
        uint64_t hash =
            string_hash(owner->name, (size_t)(strchrnul(owner->name, '@') - owner->name));
        uint32_t any = map_get(&cold_parts, hash, UINT64_MAX);
        if (any == MAP_ABSENT)
            continue;
        uint32_t same_file = map_get(&cold_parts, hash, owner->group);
        struct range *part = &table->ranges.items[same_file == MAP_ABSENT ? any : same_file];
        if (same_file != MAP_ABSENT || part->entry == part->start)
            part->entry = owner->start;
    }
    map_free(&cold_parts);
}

static void name_cold_parts(struct symbol_table *table) {
    ARRAY_EACH (struct range, range, &table->ranges) {
        if (range->entry != range->start)
            range->name = table->ranges.items[ARRAY_RANK(&table->ranges, range->entry) - 1].name;
    }
}

/* Emits the open ranges up to an address, innermost first, and closes those that have ended
 * there. */
static void emit_until(struct symbol_table *flat, struct symbol_table *open, uint64_t *done,
                       uint64_t address) {
    while (open->ranges.count) {
        struct range piece = ARRAY_LAST(&open->ranges);
        bool goes_on = piece.end > address;
        piece.start = piece.start > *done ? piece.start : *done;
        piece.end = goes_on ? address : piece.end;
        if (piece.start < piece.end) {
            ARRAY_PUSH(&flat->ranges, piece);
            *done = piece.end;
        }
        if (goes_on && piece.kind != RANGE_UNSIZED)
            return;
        open->ranges.count--;
    }
}

/* A symbol with a size interrupts one that encloses it; labels and unwind ranges do not. */
static void flatten(struct symbol_table *table) {
    struct symbol_table flat = {0}, open = {0};
    ARRAY_RESERVE(&flat.ranges, table->ranges.count);
    uint64_t done = 0;
    ARRAY_EACH (const struct range, range, &table->ranges) {
        const struct range *outer = open.ranges.count ? &ARRAY_LAST(&open.ranges) : NULL;
        if (range->kind != RANGE_SIZED && outer && outer->kind == RANGE_SIZED &&
            range->start < outer->end)
            continue;
        emit_until(&flat, &open, &done, range->start);
        ARRAY_PUSH(&open.ranges, *range);
    }
    emit_until(&flat, &open, &done, UINT64_MAX);
    ARRAY_FREE(&open.ranges);
    ARRAY_FREE(&table->ranges);
    flat.aliases = table->aliases;
    *table = flat;
}

void symbol_table_finish(struct symbol_table *table) {
    find_owners_of_cold_parts(table);
    ARRAY_SORT_BY_KEY(&table->ranges);
    drop_aliases(table);
    name_cold_parts(table);
    flatten(table);
}

void symbol_table_free(struct symbol_table *table) {
    ARRAY_FREE(&table->ranges);
    ARRAY_FREE(&table->aliases);
}
