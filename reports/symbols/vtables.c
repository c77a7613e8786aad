/* Finds vtables in an object's constant data, by their shape in the Itanium C++ ABI.
 *
 *     vtable:     -offset, pointer to type_info, slot 0, slot 1, ...
 *     type_info:  pointer to the vtable of its kind, pointer to the mangled name, base classes
 *
 * A class with several bases has several vtables, one for each offset in the object that holds a
 * vtable pointer. Nothing marks the end of a vtable, so it is taken to reach as far as the pointers
 * to code go. */
#include "reports/symbols/vtables.h"

#include "reports/base/map.h"
#include "reports/base/sort.h"
#include "reports/symbols/loaded_data.h"

#include <string.h>
#include <sys/param.h>

#define WORD UINT64_C(8)

enum { LARGEST_OFFSET = 1 << 28, MOST_BASES = 64, DEEPEST_HIERARCHY = 64 };

enum type_kind { NO_CLASS, WITHOUT_BASES, WITH_ONE_BASE, WITH_BASES, TYPE_KINDS };

static const char *const KIND_NAMES[TYPE_KINDS] = {
    [WITHOUT_BASES] = "N10__cxxabiv117__class_type_infoE",
    [WITH_ONE_BASE] = "N10__cxxabiv120__si_class_type_infoE",
    [WITH_BASES] = "N10__cxxabiv121__vmi_class_type_infoE",
};

struct class {
    uint64_t type_info;
    const char *name;                /* NULL if it is unknown */
    uint32_t first_base, base_count; /* in the list of bases */
    uint32_t last_search;            /* the last one that came by here */
};

struct method {
    uint64_t address;
    uint32_t class, slot, offset;
};

struct vtables {
    ARRAY(struct method) methods; /* one for each slot that holds an unnamed function */
    ARRAY(struct class) classes;
    ARRAY(uint32_t) bases;
    ARRAY(uint32_t) to_search;
    uint32_t searches;
    bool is_sorted;
    struct string_pool names;
};

/* A symbol for the vtables of one class. */
struct exported_vtable {
    uint64_t start, end;
    const char *class_name;
};

/* What a pointer leads to. */
enum target { NO_FUNCTION, NAMED_FUNCTION, UNNAMED_FUNCTION };

struct reader {
    struct vtables *found;
    const struct elf_file *file;
    const struct elf_symbols *dynamic;
    const struct symbol_table *functions;
    struct loaded_data data;
    GElf_Shdr strings; /* .rodata */
    uint64_t code_start, code_end, pure_virtual;
    ARRAY(struct exported_vtable) exported;
    struct map kinds;   /* by the first word of a type_info */
    struct map classes; /* by the address of their type_info */
    /* The same inherited methods fill one vtable after another, so the answers are kept. */
    struct recent_target {
        uint64_t pointer;
        enum target target;
    } recent[1024];
};

static uint64_t word_at(const struct reader *reader, uint64_t address) {
    return loaded_data_word(&reader->data, address);
}

static const char *symbol_name(const struct reader *reader, const Elf64_Sym *symbol) {
    const struct section *names = &reader->dynamic->names;
    return symbol->st_name < names->size ? (const char *)names->data + symbol->st_name : "";
}

static enum type_kind kind_named(const char *name) {
    for (enum type_kind kind = WITHOUT_BASES; name && kind < TYPE_KINDS; kind++)
        if (!strcmp(name, KIND_NAMES[kind]))
            return kind;
    return NO_CLASS;
}

static void read_dynamic_symbols(struct reader *reader) {
    const Elf64_Sym *symbols = (const Elf64_Sym *)reader->dynamic->entries.data;
    for (size_t i = 0; i < reader->dynamic->entries.size / sizeof *symbols; i++) {
        const char *name = symbol_name(reader, &symbols[i]);
        uint64_t address = loaded_data_address(symbols, i);
        if (!strcmp(name, "__cxa_pure_virtual"))
            reader->pure_virtual = address;
        if (strncmp(name, "_ZTV", strlen("_ZTV")) != 0)
            continue;
        name += strlen("_ZTV");
        if (kind_named(name))
            map_set(&reader->kinds, address + 2 * WORD, 0, kind_named(name));
        if (symbols[i].st_shndx != SHN_UNDEF)
            ARRAY_PUSH(&reader->exported,
                       (struct exported_vtable){address, address + symbols[i].st_size, name});
    }
    ARRAY_SORT_BY_KEY(&reader->exported);
}

static void find_code(struct reader *reader) {
    reader->code_start = UINT64_MAX;
    GElf_Shdr section;
    for (size_t i = 1; elf_file_header(reader->file, i, &section); i++) {
        if (!(section.sh_flags & SHF_EXECINSTR))
            continue;
        if (section.sh_addr < reader->code_start)
            reader->code_start = section.sh_addr;
        if (section.sh_addr + section.sh_size > reader->code_end)
            reader->code_end = section.sh_addr + section.sh_size;
    }
}

static enum target look_up_code(const struct reader *reader, uint64_t address) {
    size_t rank = ARRAY_RANK(&reader->functions->ranges, address);
    const struct range *range = rank ? &reader->functions->ranges.items[rank - 1] : NULL;
    if (!range || address >= range->end)
        return UNNAMED_FUNCTION;
    if (address != range->start) /* a switch's table of jumps may follow a vtable */
        return range->kind == RANGE_UNSIZED ? NAMED_FUNCTION : NO_FUNCTION;
    return range->name ? NAMED_FUNCTION : UNNAMED_FUNCTION;
}

static enum target target_of(struct reader *reader, uint64_t pointer) {
    const Elf64_Sym *import = loaded_data_import(reader->dynamic, pointer);
    if (import) {
        /* An import may have no type. Those that begin with _ZTV or _ZTI are data. */
        const char *name = symbol_name(reader, import);
        bool is_data = ELF64_ST_TYPE(import->st_info) == STT_OBJECT ||
                       !strncmp(name, "_ZTV", strlen("_ZTV")) ||
                       !strncmp(name, "_ZTI", strlen("_ZTI"));
        return is_data ? NO_FUNCTION : NAMED_FUNCTION;
    }
    if (!pointer || pointer < reader->code_start || pointer >= reader->code_end)
        return NO_FUNCTION;
    struct recent_target *recent = &reader->recent[pointer / 16 % LENGTH_OF(reader->recent)];
    if (recent->pointer != pointer)
        *recent = (struct recent_target){pointer, look_up_code(reader, pointer)};
    return recent->target;
}

static const char *keep(struct reader *reader, const char *name) {
    struct string_pool *names = &reader->found->names;
    return string_pool_text(names, string_pool_add(names, name));
}

/* Returns NULL if it cannot be read. A star marks a class that is local to its source file. */
static const char *type_name(struct reader *reader, uint64_t type_info) {
    const Elf64_Sym *import = loaded_data_import(reader->dynamic, type_info);
    if (import) {
        const char *name = symbol_name(reader, import);
        return strncmp(name, "_ZTI", strlen("_ZTI")) ? NULL : keep(reader, name + strlen("_ZTI"));
    }
    char name[LONGEST_MANGLED_NAME];
    return elf_file_read_string(reader->file, &reader->strings, word_at(reader, type_info + WORD),
                                name, sizeof name)
               ? keep(reader, name + (*name == '*'))
               : NULL;
}

/* Where the C++ library is linked in, no symbol names the kinds. But each is a class too, so its
 * vtable leads to its name. */
static enum type_kind kind_of(struct reader *reader, uint64_t type_info) {
    uint64_t vtable = word_at(reader, type_info);
    if (!vtable)
        return NO_CLASS;
    uint32_t kind = map_get(&reader->kinds, vtable, 0);
    if (kind == MAP_ABSENT) {
        kind = kind_named(type_name(reader, word_at(reader, vtable - WORD)));
        map_set(&reader->kinds, vtable, 0, kind);
    }
    return kind;
}

/* Its bases are filled in later, and so is its name unless that is given. */
static uint32_t add_class(struct reader *reader, uint64_t type_info, const char *name) {
    struct vtables *found = reader->found;
    uint32_t class = map_intern(&reader->classes, type_info, 0, (uint32_t)found->classes.count);
    if (class == found->classes.count)
        ARRAY_PUSH(&found->classes, (struct class){.type_info = type_info, .name = name});
    return class;
}

/* Describes each class, and adds its bases, which get their turn later in the loop. */
static void describe_classes(struct reader *reader) {
    struct vtables *found = reader->found;
    for (size_t i = 0; i < found->classes.count; i++) {
        struct class class = found->classes.items[i];
        if (class.name)
            continue;
        class.name = type_name(reader, class.type_info);
        class.first_base = (uint32_t)found->bases.count;
        enum type_kind kind = kind_of(reader, class.type_info);
        /* Several bases follow flags and their count, and each is a pointer and an offset. */
        uint64_t first = class.type_info + (kind == WITH_BASES ? 3 : 2) * WORD;
        uint64_t count =
            kind == WITH_BASES ? word_at(reader, first - WORD) >> 32 : kind == WITH_ONE_BASE;
        for (; class.base_count < count && class.base_count < MOST_BASES; class.base_count++) {
            uint32_t base =
                add_class(reader, word_at(reader, first + 2 * WORD * class.base_count), NULL);
            ARRAY_PUSH(&found->bases, base);
        }
        found->classes.items[i] = class;
    }
}

/* An abstract class may have two zeros in place of its destructors. Other zeros are padding. */
static uint64_t end_of_slots(struct reader *reader, uint64_t first, uint64_t limit) {
    uint64_t at = first, zeros = 0;
    bool is_abstract = false;
    while (at < limit) {
        uint64_t pointer = word_at(reader, at);
        if (target_of(reader, pointer)) {
            is_abstract |= pointer == reader->pure_virtual;
            at += WORD;
        } else if (!zeros && !pointer && !word_at(reader, at + WORD)) {
            zeros = at;
            at += 2 * WORD;
        } else {
            break;
        }
    }
    return zeros > first && !is_abstract ? zeros : at;
}

/* The header is the place of the offset. Returns the end of the vtable. */
static uint64_t add_vtable(struct reader *reader, uint64_t header, uint64_t type_info,
                           const char *name) {
    size_t rank = ARRAY_RANK(&reader->exported, header);
    bool is_exported = rank && header < reader->exported.items[rank - 1].end;
    uint64_t first = header + 2 * WORD;
    uint64_t end =
        end_of_slots(reader, first, is_exported ? reader->exported.items[rank - 1].end : INT64_MAX);
    for (uint64_t at = first; at < end; at += WORD) {
        uint64_t address = word_at(reader, at);
        if (target_of(reader, address) != UNNAMED_FUNCTION)
            continue;
        struct method method = {address, add_class(reader, type_info, name),
                                (uint32_t)((at - first) / WORD),
                                (uint32_t)-word_at(reader, header)};
        ARRAY_PUSH(&reader->found->methods, method);
    }
    return end;
}

static void scan(struct reader *reader, const struct section *section) {
    uint64_t start = section->header.sh_addr;
    for (uint64_t at = -start % WORD; at + 3 * WORD <= section->size; at += WORD) {
        uint64_t words[3];
        memcpy(words, section->data + at, sizeof words);
        uint64_t offset = -words[0], type_info = words[1];
        if (offset >= LARGEST_OFFSET || offset % WORD || !type_info || type_info % WORD ||
            (words[2] && !target_of(reader, words[2])) || !kind_of(reader, type_info))
            continue;
        uint64_t end = add_vtable(reader, start + at, type_info, NULL) - start;
        /* The last zeros may be the start of the next vtable. */
        if (end > at + 3 * WORD && end <= section->size)
            at = end - 3 * WORD;
    }
}

/* Code that was compiled with -fno-rtti has no type information, but may export its vtables. */
static void add_vtables_without_types(struct reader *reader) {
    uint64_t done = 0;
    ARRAY_EACH (const struct exported_vtable, vtable, &reader->exported) {
        if (vtable->start >= done && !word_at(reader, vtable->start) &&
            !word_at(reader, vtable->start + WORD) &&
            target_of(reader, word_at(reader, vtable->start + 2 * WORD)))
            done =
                add_vtable(reader, vtable->start, vtable->start, keep(reader, vtable->class_name));
    }
}

static void read_all(struct reader *reader) {
    const struct elf_file *file = reader->file;
    GElf_Ehdr header;
    find_code(reader);
    elf_file_header(file, elf_file_find(file, ".rodata"), &reader->strings);
    loaded_data_add(&reader->data, file, ".data.rel.ro");
    loaded_data_add(&reader->data, file, ".data.rel.ro.local");
    /* In a program with a fixed address, pointers need no relocation and so count as constants. */
    if (gelf_getehdr(file->elf, &header) && header.e_type == ET_EXEC)
        loaded_data_add_pointers(
            &reader->data, file, &reader->strings, MIN(reader->code_start, reader->strings.sh_addr),
            MAX(reader->code_end, reader->strings.sh_addr + reader->strings.sh_size));
    loaded_data_relocate(&reader->data, file, reader->dynamic);
    ARRAY_EACH (const struct section, section, &reader->data.sections) {
        scan(reader, section);
    }
    add_vtables_without_types(reader);
    describe_classes(reader);
}

struct vtables *vtables_read(const struct elf_file *file, const struct elf_symbols *dynamic,
                             const struct symbol_table *functions) {
    struct vtables *found = memory_allocate(1, sizeof *found);
    struct reader reader = {
        .found = found, .file = file, .dynamic = dynamic, .functions = functions};
    read_dynamic_symbols(&reader);
    /* A C++ library that is linked in leaves no symbols, but it has exception tables. */
    if (file->elf &&
        (reader.kinds.count || reader.exported.count || elf_file_find(file, ".gcc_except_table")))
        read_all(&reader);
    loaded_data_free(&reader.data);
    ARRAY_FREE(&reader.exported);
    map_free(&reader.kinds);
    map_free(&reader.classes);
    if (found->methods.count)
        return found;
    vtables_free(found);
    return NULL;
}

void vtables_free(struct vtables *vtables) {
    if (!vtables)
        return;
    ARRAY_FREE(&vtables->methods);
    ARRAY_FREE(&vtables->classes);
    ARRAY_FREE(&vtables->bases);
    ARRAY_FREE(&vtables->to_search);
    string_pool_free(&vtables->names);
    free(vtables);
}

/* A class counts as derived from itself. In a damaged file the bases may form a loop. */
static bool derives_from(struct vtables *vtables, uint32_t derived, uint32_t base) {
    vtables->searches++;
    vtables->to_search.count = 0;
    ARRAY_PUSH(&vtables->to_search, derived);
    while (vtables->to_search.count) {
        uint32_t next = vtables->to_search.items[--vtables->to_search.count];
        struct class *class = &vtables->classes.items[next];
        if (next == base)
            return true;
        if (class->last_search == vtables->searches)
            continue;
        class->last_search = vtables->searches;
        for (uint32_t i = 0; i < class->base_count; i++)
            ARRAY_PUSH(&vtables->to_search, vtables->bases.items[class->first_base + i]);
    }
    return false;
}

static bool all_derive_from(struct vtables *vtables, const struct method *first,
                            const struct method *end, uint32_t base) {
    for (const struct method *method = first; method < end; method++)
        if (!derives_from(vtables, method->class, base))
            return false;
    return true;
}

static bool all_share_slot(const struct method *first, const struct method *end) {
    for (const struct method *method = first; method < end; method++)
        if (method->slot != first->slot || method->offset)
            return false;
    return true;
}

/* An inherited method is in many vtables, and belongs to the class from which the others derive. If
 * the compiler has dropped that class's own vtable, it is the nearest base that they share. Classes
 * that share none have had equal methods folded into one, which then belongs to none of them. */
struct vtable_slot vtables_find(struct vtables *vtables, uint64_t function) {
    if (!vtables->is_sorted)
        ARRAY_SORT_BY_KEY(&vtables->methods);
    vtables->is_sorted = true;
    const struct method *end = vtables->methods.items + ARRAY_RANK(&vtables->methods, function);
    const struct method *first = end;
    while (first > vtables->methods.items && first[-1].address == function)
        first--;
    if (first == end)
        return (struct vtable_slot){0};
    const struct method *best = first;
    for (const struct method *method = first; method < end; method++)
        if (method->class == best->class ? method->offset < best->offset
                                         : derives_from(vtables, best->class, method->class))
            best = method;
    uint32_t owner = best->class;
    for (unsigned depth = 0; !all_derive_from(vtables, first, end, owner); depth++) {
        const struct class *class = &vtables->classes.items[owner];
        if (!class->base_count || depth == DEEPEST_HIERARCHY || !all_share_slot(first, end))
            return (struct vtable_slot){0};
        owner = vtables->bases.items[class->first_base];
    }
    return (struct vtable_slot){vtables->classes.items[owner].name, best->slot, best->offset};
}
