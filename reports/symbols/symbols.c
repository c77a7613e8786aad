/* Gathers an object's symbols, unwind ranges and lines from it and its debug file; see symbols.h.
 */
#include "reports/symbols/symbols.h"

#include "reports/base/sort.h"
#include "reports/base/text.h"
#include "reports/symbols/line_table.h"
#include "reports/symbols/symbol_table.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1 /* or libiberty declares its own */
#include <libiberty/demangle.h>

/* The demangler's stack grows with the name, and its own limit is too low for real templates. */
enum { LONGEST_MANGLED_NAME = 8192 };

struct segment {
    uint64_t offset, size, address;
};

struct symbols {
    const char *base_name, *problem;
    char build_id[2 * SYMBOLS_MAX_BUILD_ID + 1];
    ARRAY(struct segment) segments;
    struct elf_symbols elf_symbols;
    struct symbol_table functions, data;
    bool has_data;
    struct line_table *lines;
    struct string_pool names;
};

static const char *keep(struct symbols *symbols, const char *text) {
    return string_pool_text(&symbols->names, string_pool_add(&symbols->names, text));
}

static struct symbols *create(const char *path) {
    struct symbols *symbols = memory_allocate(1, sizeof *symbols);
    symbols->base_name = keep(symbols, text_base_name(path));
    return symbols;
}

static void read_segments(struct symbols *symbols, const struct elf_file *file) {
    GElf_Phdr header;
    for (int i = 0; file->elf && gelf_getphdr(file->elf, i, &header); i++)
        if (header.p_type == PT_LOAD)
            ARRAY_PUSH(&symbols->segments,
                       (struct segment){header.p_offset, header.p_memsz, header.p_vaddr});
}

static bool read_functions(struct symbols *symbols, const struct elf_file *file, const char *name) {
    elf_symbols_free(&symbols->elf_symbols);
    symbols->elf_symbols = elf_symbols_read(file, elf_file_find(file, name));
    symbol_table_add_functions(&symbols->functions, &symbols->elf_symbols, file);
    return symbols->functions.ranges.count;
}

static void forget_names(struct symbols *symbols) {
    ARRAY_FREE(&symbols->functions.ranges);
    ARRAY_FREE(&symbols->data.ranges);
    elf_symbols_free(&symbols->elf_symbols);
    line_table_free(symbols->lines);
    symbols->lines = NULL;
}

/* Even if the file could not be opened, a debug file with its build ID may have all the names. */
static void read_names(struct symbols *symbols, struct elf_file *file, const char *path) {
    if (file->elf)
        symbols_format_build_id(symbols->build_id, file->build_id, file->build_id_size);
    struct elf_file debug = {0};
    symbols->lines = line_table_read(file);
    if ((!symbols->lines || !elf_file_find(file, ".symtab")) &&
        (elf_file_open_by_build_id(&debug, symbols->build_id) ||
         elf_file_open_by_debuglink(&debug, file, path)))
        symbols->problem = NULL;
    if (!symbols->lines)
        symbols->lines = line_table_read(&debug);
    if (!read_functions(symbols, &debug, ".symtab") && !read_functions(symbols, file, ".symtab"))
        read_functions(symbols, file, ".dynsym");
    symbol_table_add_unwind_ranges(&symbols->functions, file);
    symbol_table_finish(&symbols->functions);
    symbol_table_add_stubs(&symbols->functions, file, &symbols->names);
    read_segments(symbols, file);
    if (elf_file_changed(file) || elf_file_changed(&debug)) {
        forget_names(symbols);
        symbols->problem = "has changed";
    }
    elf_file_close(&debug);
    elf_file_close(file);
}

struct symbols *symbols_open(const char *path, const struct symbols_identity *identity) {
    struct symbols *symbols = create(path);
    if (identity && identity->build_id_size <= SYMBOLS_MAX_BUILD_ID)
        symbols_format_build_id(symbols->build_id, identity->build_id, identity->build_id_size);
    struct elf_file file;
    int error = elf_file_open(&file, path);
    if (error) {
        symbols->problem = error == -ENOENT    ? "is gone"
                           : error == -ENOEXEC ? SYMBOLS_NOT_ELF
                                               : "cannot be read";
    } else if (identity && !elf_file_matches(&file, identity)) {
        symbols->problem = "has changed";
        elf_file_close(&file);
    }
    read_names(symbols, &file, path);
    return symbols;
}

struct symbols *symbols_open_image(const char *name, const void *image, size_t size) {
    struct symbols *symbols = create(name);
    struct elf_file file;
    if (elf_file_open_image(&file, image, size))
        symbols->problem = SYMBOLS_NOT_ELF;
    read_names(symbols, &file, name);
    return symbols;
}

struct symbols *symbols_open_perf_map(int pid, int64_t not_before) {
    struct symbols *symbols = create(SYMBOLS_ANONYMOUS);
    symbol_table_read_perf_map(&symbols->functions, pid, not_before, &symbols->names);
    if (!symbols->functions.ranges.count)
        symbols->problem = "has no perf map";
    return symbols;
}

void symbols_close(struct symbols *symbols) {
    if (!symbols)
        return;
    forget_names(symbols);
    ARRAY_FREE(&symbols->segments);
    string_pool_free(&symbols->names);
    free(symbols);
}

const char *symbols_problem(const struct symbols *symbols) {
    return symbols->problem;
}

const char *symbols_build_id(const struct symbols *symbols) {
    return symbols->build_id;
}

bool symbols_address_of_offset(const struct symbols *symbols, uint64_t offset, uint64_t *address) {
    /* Segments are searched backwards, since the zero fill at the end of one may overlap the file
     * offsets of the next. */
    for (size_t i = symbols->segments.count; i--;) {
        const struct segment *segment = &symbols->segments.items[i];
        if (offset - segment->offset < segment->size) {
            *address = segment->address + offset - segment->offset;
            return true;
        }
    }
    return false;
}

const char *symbols_name_by_address(struct symbols *symbols, uint64_t address) {
    char name[320];
    (void)snprintf(name, sizeof name, "%.255s+0x%" PRIx64, symbols->base_name, address);
    return keep(symbols, name);
}

bool symbols_name_is_stub(const char *name) {
    const char *mark = strrchr(name, '@');
    return mark && !strcmp(mark, "@plt");
}

/* Demangles a name and drops its symbol version. The "@plt" of a stub is kept. */
static const char *demangle(struct symbols *symbols, const char *name) {
    size_t length = strcspn(name, "@");
    bool is_mangled = name[0] == '_' && (name[1] == 'Z' || name[1] == 'R');
    if (!length || (!is_mangled && !name[length]))
        return name;
    char *bare = memory_format("%.*s", (int)length, name), *plain = NULL;
    if (is_mangled && length <= LONGEST_MANGLED_NAME) {
        /* Names in Rust's older mangling scheme are valid C++ names too, so Rust is tried first. */
        plain = rust_demangle(bare, 0);
        if (!plain)
            plain = cplus_demangle_v3(bare, DMGL_PARAMS | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT);
    }
    char *whole =
        memory_format("%s%s", plain ? plain : bare, strcmp(name + length, "@plt") ? "" : "@plt");
    name = keep(symbols, whole);
    free(whole);
    free(plain);
    free(bare);
    return name;
}

static struct symbol find(struct symbols *symbols, struct symbol_table *table, uint64_t address) {
    size_t rank = ARRAY_RANK(&table->ranges, address);
    struct range *range = rank ? &table->ranges.items[rank - 1] : NULL;
    if (!range || address >= range->end) {
        uint64_t start = range ? range->end : 0;
        bool has_next = table->ranges.items && rank < table->ranges.count;
        uint64_t end = has_next ? table->ranges.items[rank].start : UINT64_MAX;
        return (struct symbol){start, end, start, NULL, false};
    }
    if (!range->is_demangled) {
        range->is_demangled = true;
        range->name = range->name ? demangle(symbols, range->name)
                                  : symbols_name_by_address(symbols, range->entry);
    }
    return (struct symbol){range->start, range->end, range->entry, range->name,
                           range->kind == RANGE_UNSIZED};
}

struct symbol symbols_function(struct symbols *symbols, uint64_t address) {
    return find(symbols, &symbols->functions, address);
}

struct symbol symbols_data(struct symbols *symbols, uint64_t address) {
    if (!symbols->has_data) {
        symbols->has_data = true;
        symbol_table_add_data(&symbols->data, &symbols->elf_symbols);
        symbol_table_finish(&symbols->data);
    }
    return find(symbols, &symbols->data, address);
}

struct source_line symbols_line(struct symbols *symbols, uint64_t address) {
    return symbols->lines ? line_table_find(symbols->lines, address, false)
                          : (struct source_line){.end = UINT64_MAX};
}

uint32_t symbols_entry_file(struct symbols *symbols, uint64_t entry) {
    return symbols->lines ? line_table_find(symbols->lines, entry, true).file : 0;
}

const char *symbols_file(const struct symbols *symbols, uint32_t file) {
    return file ? line_table_file(symbols->lines, file) : "";
}

struct location symbols_locate(struct symbols *symbols, uint64_t address) {
    struct symbol function = symbols_function(symbols, address);
    struct source_line line = symbols_line(symbols, address);
    if (!function.name) {
        function.entry = address;
        function.name = symbols_name_by_address(symbols, address);
    }
    return (struct location){function.name, function.entry, symbols_file(symbols, line.file),
                             line.line};
}
