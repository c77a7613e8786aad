/* Gathers an object's symbols, unwind ranges and lines from it and its debug file; see symbols.h.
 */
#include "reports/symbols/symbols.h"

#include "reports/base/sort.h"
#include "reports/base/text.h"
#include "reports/symbols/go_table.h"
#include "reports/symbols/inline_table.h"
#include "reports/symbols/jit_names.h"
#include "reports/symbols/line_table.h"
#include "reports/symbols/mini_debug.h"
#include "reports/symbols/symbol_table.h"
#include "reports/symbols/vtables.h"

#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1 /* or libiberty declares its own */
#include <libiberty/demangle.h>

enum { DEMANGLING = DMGL_PARAMS | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT };

struct segment {
    uint64_t offset, size, address;
};

struct symbols {
    const char *base_name, *problem;
    char build_id[2 * SYMBOLS_MAX_BUILD_ID + 1];
    ARRAY(struct segment) segments;
    struct elf_symbols elf_symbols, mini_symbols;
    struct symbol_table functions, data;
    bool has_data, has_dispatched;
    struct string_pool dispatched; /* functions with a copy for each kind of processor */
    struct vtables *vtables;
    struct go_table *go;
    struct line_table *lines;
    bool reads_inlined;
    struct inline_table *inlined;
    struct elf_file deferred; /* open until its inlined functions are read */
    uint64_t deferred_size;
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

/* Gathers the names that stripping has left. */
static void read_remaining_functions(struct symbols *symbols, const struct elf_file *file) {
    read_functions(symbols, file, ".dynsym");
    symbols->mini_symbols = mini_debug_read(file, &symbols->functions);
    if (symbols->go)
        go_table_add_functions(symbols->go, &symbols->functions);
}

static void read_lines(struct symbols *symbols, const struct elf_file *file) {
    if (symbols->reads_inlined && !file->is_from_system) {
        symbols->inlined = inline_table_read(file, &symbols->lines);
        return;
    }
    symbols->lines = line_table_read(file, NULL);
    GElf_Shdr header;
    if (symbols->reads_inlined && symbols->lines &&
        elf_file_header(file, elf_file_find(file, ".debug_info"), &header) &&
        elf_file_duplicate(&symbols->deferred, file))
        symbols->deferred_size = header.sh_size;
}

static void forget_names(struct symbols *symbols) {
    symbol_table_free(&symbols->functions);
    symbol_table_free(&symbols->data);
    elf_symbols_free(&symbols->elf_symbols);
    elf_symbols_free(&symbols->mini_symbols);
    vtables_free(symbols->vtables);
    symbols->vtables = NULL;
    go_table_free(symbols->go);
    symbols->go = NULL;
    elf_file_close(&symbols->deferred);
    symbols->deferred_size = 0;
    inline_table_free(symbols->inlined);
    symbols->inlined = NULL;
    line_table_free(symbols->lines);
    symbols->lines = NULL;
}

/* Even if the file could not be opened, a debug file with its build ID may have all the names. */
static void open_debug_file(struct symbols *symbols, struct elf_file *debug,
                            const struct elf_file *file, const char *path) {
    const char *failure = NULL;
    if (elf_file_open_by_build_id(debug, symbols->build_id) ||
        elf_file_open_by_debuglink(debug, file, path) ||
        elf_file_open_by_debuginfod(debug, symbols->build_id, &failure))
        symbols->problem = NULL;
    else if (!symbols->problem)
        symbols->problem = failure;
}

static void read_names(struct symbols *symbols, struct elf_file *file, const char *path) {
    if (file->elf)
        symbols_format_build_id(symbols->build_id, file->build_id, file->build_id_size);
    struct elf_file debug = {0};
    read_lines(symbols, file);
    if (!symbols->lines || !elf_file_find(file, ".symtab"))
        open_debug_file(symbols, &debug, file, path);
    if (!symbols->lines)
        read_lines(symbols, &debug);
    bool is_stripped =
        !read_functions(symbols, &debug, ".symtab") && !read_functions(symbols, file, ".symtab");
    if (is_stripped || !symbols->lines)
        symbols->go = go_table_read(file);
    if (is_stripped)
        read_remaining_functions(symbols, file);
    symbol_table_add_unwind_ranges(&symbols->functions, file);
    symbol_table_finish(&symbols->functions);
    symbol_table_add_stubs(&symbols->functions, file, &symbols->names);
    if (is_stripped)
        symbols->vtables = vtables_read(file, &symbols->elf_symbols, &symbols->functions);
    read_segments(symbols, file);
    if (elf_file_changed(file) || elf_file_changed(&debug)) {
        forget_names(symbols);
        symbols->problem = "has changed";
    }
    elf_file_close(&debug);
    elf_file_close(file);
}

struct symbols *symbols_open(const char *path, const struct symbols_identity *identity,
                             bool reads_inlined) {
    return symbols_open_descriptor(elf_file_descriptor(path), path, identity, reads_inlined);
}

struct symbols *symbols_open_descriptor(int fd, const char *path,
                                        const struct symbols_identity *identity,
                                        bool reads_inlined) {
    struct symbols *symbols = create(path);
    symbols->reads_inlined = reads_inlined;
    if (identity && identity->build_id_size <= SYMBOLS_MAX_BUILD_ID)
        symbols_format_build_id(symbols->build_id, identity->build_id, identity->build_id_size);
    struct elf_file file;
    int error = elf_file_adopt(&file, fd);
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

struct symbols *symbols_open_image(const char *name, const void *image, size_t size,
                                   bool reads_inlined) {
    struct symbols *symbols = create(name);
    symbols->reads_inlined = reads_inlined;
    struct elf_file file;
    if (elf_file_open_image(&file, image, size))
        symbols->problem = SYMBOLS_NOT_ELF;
    read_names(symbols, &file, name);
    return symbols;
}

struct symbols *symbols_open_jit(const struct jit_files *files) {
    struct symbols *symbols = create(SYMBOLS_ANONYMOUS);
    jit_names_read(&symbols->functions, files, &symbols->names);
    if (!symbols->functions.ranges.count)
        symbols->problem = "has no perf map";
    return symbols;
}

/* A process may have thousands of these, so they do without a pool of strings. */
struct symbols *symbols_open_one_function(uint64_t start, uint64_t end, const char *name) {
    size_t size = strlen(name) + 1;
    struct symbols *symbols = memory_allocate(1, sizeof *symbols + size);
    symbols->base_name = SYMBOLS_ANONYMOUS;
    jit_names_add(&symbols->functions, start, end - start, memcpy(symbols + 1, name, size));
    return symbols;
}

void symbols_close(struct symbols *symbols) {
    if (!symbols)
        return;
    forget_names(symbols);
    ARRAY_FREE(&symbols->segments);
    string_pool_free(&symbols->dispatched);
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

static const char *bare_address(struct symbols *symbols, uint64_t address) {
    char name[320];
    (void)snprintf(name, sizeof name, "%.255s+0x%" PRIx64, symbols->base_name, address);
    return keep(symbols, name);
}

const char *symbols_name_by_address(struct symbols *symbols, uint64_t address) {
    const char *name = bare_address(symbols, address);
    struct vtable_slot slot =
        symbols->vtables ? vtables_find(symbols->vtables, address) : (struct vtable_slot){0};
    char *whole = slot.class_name && strlen(slot.class_name) <= LONGEST_MANGLED_NAME
                      ? cplus_demangle_v3(slot.class_name, DEMANGLING | DMGL_TYPES)
                      : NULL;
    if (!whole)
        return name;
    memory_append(&whole, "::{slot %" PRIu32, slot.index);
    if (slot.offset)
        memory_append(&whole, " at offset %" PRIu32, slot.offset);
    memory_append(&whole, "} %s", name);
    name = keep(symbols, whole);
    free(whole);
    return name;
}

bool symbols_name_is_stub(const char *name) {
    static const char *const thunks[] = {"__*_indirect_thunk*", "__*_return_thunk",
                                         "__llvm_retpoline_*", "runtime.retpoline*"};
    for (size_t i = 0; i < LENGTH_OF(thunks); i++)
        if (name[0] == thunks[i][0] && !fnmatch(thunks[i], name, 0))
            return true;
    const char *mark = strrchr(name, '@');
    return mark && !strcmp(mark, "@plt");
}

static bool is_mangled(const char *name) {
    return name[0] == '_' && (name[1] == 'Z' || name[1] == 'R');
}

char *symbols_demangle(const char *name) {
    if (!is_mangled(name) || strlen(name) > LONGEST_MANGLED_NAME)
        return NULL;
    /* Names in Rust's older mangling scheme are valid C++ names too, so Rust is tried first. */
    char *plain = rust_demangle(name, 0);
    return plain ? plain : cplus_demangle_v3(name, DEMANGLING);
}

/* Demangles a name and drops its symbol version. The "@plt" of a stub is kept. */
static const char *demangle(struct symbols *symbols, const char *name) {
    size_t length = strcspn(name, "@");
    if (!length || (!is_mangled(name) && !name[length]))
        return name;
    char *bare = memory_format("%.*s", (int)length, name), *plain = symbols_demangle(bare);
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

static void note_if_resolver(struct symbols *symbols, const char *name) {
    const char *dot = name ? strchr(name, '.') : NULL;
    if (dot && !strcmp(dot, ".resolver"))
        string_pool_add_bytes(&symbols->dispatched, name, (size_t)(dot - name));
}

/* The attribute target_clones turns f into f.resolver and copies such as f.default, whose endings
 * are too many to list. Returns "f" for those, and otherwise NULL. */
static const char *dispatched_name(struct symbols *symbols, const char *name) {
    if (!symbols->has_dispatched) {
        symbols->has_dispatched = true;
        ARRAY_EACH (const struct range, range, &symbols->functions.ranges) {
            note_if_resolver(symbols, range->name);
        }
        ARRAY_EACH (const struct alias, alias, &symbols->functions.aliases) {
            note_if_resolver(symbols, alias->name);
        }
    }
    size_t length = strcspn(name, ".");
    for (uint32_t i = 1; name[length] && i < symbols->dispatched.texts.count; i++) {
        const char *function = string_pool_text(&symbols->dispatched, i);
        if (!strncmp(function, name, length) && !function[length])
            return function;
    }
    return NULL;
}

const char *symbols_other_name(struct symbols *symbols, uint64_t entry, size_t index) {
    const struct symbol_table *table = &symbols->functions;
    size_t first = entry ? ARRAY_RANK(&table->aliases, entry - 1) : 0;
    size_t count = ARRAY_RANK(&table->aliases, entry) - first;
    if (index < count)
        return demangle(symbols, table->aliases.items[first + index].name);
    const char *name = index == count ? symbols_function(symbols, entry).name : NULL;
    if (!name)
        return NULL;
    return strstr(name, "::{slot ") ? bare_address(symbols, entry) : dispatched_name(symbols, name);
}

struct symbol symbols_data(struct symbols *symbols, uint64_t address) {
    if (!symbols->has_data) {
        symbols->has_data = true;
        symbol_table_add_data(&symbols->data, &symbols->elf_symbols);
        symbol_table_add_data(&symbols->data, &symbols->mini_symbols);
        symbol_table_finish(&symbols->data);
    }
    return find(symbols, &symbols->data, address);
}

struct source_line symbols_line(struct symbols *symbols, uint64_t address) {
    if (symbols->lines)
        return line_table_find(symbols->lines, address, false);
    return symbols->go ? go_table_line(symbols->go, address)
                       : (struct source_line){.end = UINT64_MAX};
}

uint32_t symbols_entry_file(struct symbols *symbols, uint64_t entry) {
    if (symbols->lines)
        return line_table_find(symbols->lines, entry, true).file;
    return symbols->go ? go_table_entry_file(symbols->go, entry) : 0;
}

const char *symbols_file(const struct symbols *symbols, uint32_t file) {
    if (!file)
        return "";
    return symbols->lines ? line_table_file(symbols->lines, file)
                          : go_table_file(symbols->go, file);
}

bool symbols_is_worth_inlining(const struct symbols *symbols, uint64_t instructions) {
    enum { SHORTEST_RUN = 50 * 1000 * 1000, INSTRUCTIONS_PER_BYTE = 20 };
    return !symbols->deferred_size ||
           (instructions >= SHORTEST_RUN &&
            instructions / INSTRUCTIONS_PER_BYTE >= symbols->deferred_size);
}

bool symbols_has_deferred(const struct symbols *symbols) {
    return symbols->deferred.elf;
}

void symbols_read_deferred(struct symbols *symbols) {
    if (symbols_has_deferred(symbols) && !elf_file_changed(&symbols->deferred))
        symbols->inlined = inline_table_read(&symbols->deferred, &symbols->lines);
    elf_file_close(&symbols->deferred);
}

struct inline_table *symbols_inlined(const struct symbols *symbols) {
    return symbols->inlined;
}

uint32_t symbols_inlined_call(struct symbols *symbols, uint64_t address) {
    uint64_t end;
    return symbols->inlined ? inline_table_find(symbols->inlined, address, &end) : 0;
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
