/* Decodes .gopclntab, in each of the layouts that Go has had since 1.2; see go_table.h.
 *
 * The table lists the functions in order of address. Each has a record with its name and with the
 * offsets of its "pc-value tables", which give a number, such as the line, for each instruction. */
#include "reports/symbols/go_table.h"

#include "reports/base/sort.h"
#include "reports/symbols/dwarf_bytes.h"
#include "reports/symbols/loaded_data.h"

/* A table's first four bytes tell the release of Go that introduced its layout. */
#define GO_1_2 UINT32_C(0xfffffffb)
#define GO_1_16 UINT32_C(0xfffffffa)
#define GO_1_18 UINT32_C(0xfffffff0)
#define GO_1_20 UINT32_C(0xfffffff1)

enum {
    WORD = 8,
    SMALLEST_TABLE = 9 * WORD,
    MODULE_NAMES_WORD = 1, /* the runtime's description of a module points at the names here */
    MODULE_TEXT_WORD = 22, /* and at the start of the code here */
    INLINING_TABLE = 2,    /* among a function's further tables; negative outside inlined code */
};

/* The 32-bit fields of a function's record that follow its entry. */
enum field {
    FIELD_NAME = 0,
    FIELD_FILES = 4,
    FIELD_LINES,
    FIELD_TABLE_COUNT,
    FIELD_UNIT, /* since 1.16 */
};

struct go_function {
    uint64_t start, end;
    uint64_t fields; /* their offset in the table */
};

/* A pc-value table, decoded. Each value holds from the end of the one before it. */
struct value_runs {
    ARRAY(struct value_run {
        uint64_t end;
        int32_t value;
    })
    all;
};

struct go_table {
    uint8_t *memory;
    struct bytes bytes; /* followed by a zero byte, so every string in it ends */
    uint64_t address;
    uint32_t layout, instruction_unit;
    uint64_t names, units, file_names, value_tables; /* offsets of the table's parts */
    ARRAY(struct go_function) functions;
    const struct go_function *decoded; /* the function that the runs belong to */
    struct value_runs files, lines;
    struct string_pool paths;
};

static struct bytes bytes_at(const struct go_table *table, uint64_t offset) {
    struct bytes rest = table->bytes;
    bytes_take(&rest, offset);
    return rest;
}

static uint64_t number_at(const struct go_table *table, uint64_t offset, size_t size) {
    struct bytes rest = bytes_at(table, offset);
    return bytes_fixed(&rest, size);
}

static const char *string_at(const struct go_table *table, uint64_t offset) {
    return offset < bytes_left(&table->bytes) ? (const char *)table->bytes.at + offset : "";
}

static uint32_t field(const struct go_table *table, const struct go_function *function,
                      uint64_t index) {
    return (uint32_t)number_at(table, function->fields + 4 * index, 4);
}

static bool is_header(struct bytes in) {
    if (bytes_left(&in) < SMALLEST_TABLE)
        return false;
    uint64_t layout = bytes_fixed(&in, 4), padding = bytes_fixed(&in, 2);
    uint8_t instruction_unit = bytes_u8(&in), pointer_size = bytes_u8(&in);
    return (layout == GO_1_2 || layout == GO_1_16 || layout == GO_1_18 || layout == GO_1_20) &&
           !padding && instruction_unit && instruction_unit <= 4 && pointer_size == WORD;
}

/* Since 1.18, entries count from the start of Go's code, which need not be that of .text. Since
 * 1.26 only the runtime's description of the module has that address. */
static uint64_t find_text_start(const struct go_table *table, const struct elf_file *file,
                                const struct elf_symbols *dynamic) {
    struct loaded_data data = {0};
    const struct section *section = loaded_data_add(&data, file, ".go.module");
    if (!section)
        section = loaded_data_add(&data, file, ".noptrdata");
    loaded_data_relocate(&data, file, dynamic);
    uint64_t start = 0;
    for (uint64_t offset = 0; section && offset < section->size && !start; offset += WORD) {
        uint64_t at = section->header.sh_addr + offset;
        if (loaded_data_word(&data, at) == table->address &&
            loaded_data_word(&data, at + (uint64_t)MODULE_NAMES_WORD * WORD) ==
                table->address + table->names)
            start = loaded_data_word(&data, at + (uint64_t)MODULE_TEXT_WORD * WORD);
    }
    loaded_data_free(&data);
    return start;
}

/* Reads the header and the list of functions. Returns false if they make no sense. */
static bool list_functions(struct go_table *table, const struct elf_file *file,
                           const struct elf_symbols *dynamic) {
    struct bytes in = table->bytes;
    table->layout = (uint32_t)bytes_fixed(&in, 4);
    bytes_take(&in, 2);
    table->instruction_unit = bytes_u8(&in);
    bytes_u8(&in);
    uint64_t count = bytes_fixed(&in, WORD), text = 0, list = (uint64_t)2 * WORD, records = 0;
    bool has_offsets = table->layout == GO_1_18 || table->layout == GO_1_20;
    size_t size = has_offsets ? 4 : WORD;
    if (table->layout == GO_1_2) {
        table->file_names = number_at(table, list + (2 * count + 1) * size, 4);
    } else {
        bytes_take(&in, WORD); /* the number of files */
        text = has_offsets ? bytes_fixed(&in, WORD) : 0;
        table->names = bytes_fixed(&in, WORD);
        table->units = bytes_fixed(&in, WORD);
        table->file_names = bytes_fixed(&in, WORD);
        table->value_tables = bytes_fixed(&in, WORD);
        list = records = bytes_fixed(&in, WORD);
    }
    in = bytes_at(table, list);
    if (!count || count >= bytes_left(&in) / (2 * size))
        return false;
    if (has_offsets && !text && !(text = find_text_start(table, file, dynamic)))
        return false;
    table->functions.count = 0;
    for (uint64_t start = text + bytes_fixed(&in, size); count--;) {
        uint64_t record = records + bytes_fixed(&in, size), end = text + bytes_fixed(&in, size);
        if (end < start || text + number_at(table, record, size) != start)
            return false;
        if (start < end)
            ARRAY_PUSH(&table->functions, (struct go_function){start, end, record + size});
        start = end;
    }
    return true;
}

/* Where the C linker has made a position-independent file, the table has no section of its own, and
 * is found by its header. */
static bool find_in_section(struct go_table *table, const struct elf_file *file,
                            const struct elf_symbols *dynamic, const char *name) {
    enum { MOST_FALSE_HEADERS = 8 };
    struct loaded_data data = {0};
    const struct section *section = loaded_data_add(&data, file, name);
    if (!section)
        return false;
    loaded_data_relocate(&data, file, dynamic);
    struct bytes rest = {section->data, section->data + section->size};
    for (unsigned tries = 0; bytes_left(&rest) && tries < MOST_FALSE_HEADERS;
         bytes_take(&rest, WORD)) {
        if (!is_header(rest))
            continue;
        table->bytes = rest;
        table->address = section->header.sh_addr + (uint64_t)(rest.at - section->data);
        if (list_functions(table, file, dynamic)) {
            table->memory = section->data;
            ARRAY_FREE(&data.sections);
            return true;
        }
        tries++;
    }
    loaded_data_free(&data);
    return false;
}

struct go_table *go_table_read(const struct elf_file *file) {
    const char *name = ".gopclntab";
    if (!elf_file_find(file, name)) {
        if (!elf_file_find(file, ".noptrdata")) /* which every Go program has */
            return NULL;
        name = elf_file_find(file, ".data.rel.ro.gopclntab") ? ".data.rel.ro.gopclntab"
                                                             : ".data.rel.ro";
    }
    struct go_table *table = memory_allocate(1, sizeof *table);
    struct elf_symbols dynamic = elf_symbols_read(file, elf_file_find(file, ".dynsym"));
    bool is_found = find_in_section(table, file, &dynamic, name);
    elf_symbols_free(&dynamic);
    if (is_found)
        return table;
    go_table_free(table);
    return NULL;
}

void go_table_free(struct go_table *table) {
    if (!table)
        return;
    free(table->memory);
    ARRAY_FREE(&table->functions);
    ARRAY_FREE(&table->files.all);
    ARRAY_FREE(&table->lines.all);
    string_pool_free(&table->paths);
    free(table);
}

void go_table_add_functions(const struct go_table *table, struct symbol_table *functions) {
    ARRAY_EACH (const struct go_function, function, &table->functions) {
        const char *name = string_at(table, table->names + field(table, function, FIELD_NAME));
        if (*name)
            ARRAY_PUSH(&functions->ranges, (struct range){.start = function->start,
                                                          .end = function->end,
                                                          .entry = function->start,
                                                          .name = name});
    }
}

/* A pc-value table is a list of pairs: a change of the value, with its sign in the lowest bit, and
 * the length of the code that has the new value. A change of 0 ends it, unless it is the first. */
static void decode_runs(const struct go_table *table, const struct go_function *function,
                        uint32_t offset, struct value_runs *runs) {
    runs->all.count = 0;
    struct bytes in = bytes_at(table, table->value_tables + offset);
    uint32_t value = UINT32_MAX;
    for (uint64_t end = function->start; offset && end < function->end;) {
        uint32_t change = (uint32_t)bytes_unsigned(&in);
        uint64_t length = (uint64_t)(uint32_t)bytes_unsigned(&in) * table->instruction_unit;
        if (!length || (!change && runs->all.count))
            return;
        value += change & 1 ? ~(change >> 1) : change >> 1;
        end = length < function->end - end ? end + length : function->end;
        ARRAY_PUSH(&runs->all, (struct value_run){end, (int32_t)value});
    }
}

/* Past the last run lies padding, which has no value. */
static struct value_run run_at(const struct value_runs *runs, const struct go_function *function,
                               uint64_t address) {
    size_t rank = ARRAY_RANK(&runs->all, address);
    return rank < runs->all.count ? runs->all.items[rank] : (struct value_run){function->end, -1};
}

static const char *file_name(const struct go_table *table, const struct go_function *function,
                             uint64_t number) {
    if (table->layout == GO_1_2)
        return string_at(table, number_at(table, table->file_names + 4 * number, 4));
    uint64_t index = field(table, function, FIELD_UNIT) + number;
    return string_at(table, table->file_names + number_at(table, table->units + 4 * index, 4));
}

struct source_line go_table_line(struct go_table *table, uint64_t address) {
    size_t rank = ARRAY_RANK(&table->functions, address);
    const struct go_function *function = rank ? &table->functions.items[rank - 1] : NULL;
    if (!function || address >= function->end)
        return (struct source_line){
            .end = rank < table->functions.count ? table->functions.items[rank].start : UINT64_MAX};
    if (table->decoded != function) {
        table->decoded = function;
        decode_runs(table, function, field(table, function, FIELD_FILES), &table->files);
        decode_runs(table, function, field(table, function, FIELD_LINES), &table->lines);
    }
    struct value_run file = run_at(&table->files, function, address);
    struct value_run line = run_at(&table->lines, function, address);
    struct source_line found = {.end = file.end < line.end ? file.end : line.end};
    if (file.value >= 0 && line.value >= 0) {
        found.file =
            string_pool_add(&table->paths, file_name(table, function, (uint64_t)file.value));
        found.line = (uint32_t)line.value;
    }
    return found;
}

/* Returns the address of a function's first instruction that was not inlined into it. */
static uint64_t first_own_address(const struct go_table *table,
                                  const struct go_function *function) {
    if (table->layout == GO_1_2 || field(table, function, FIELD_TABLE_COUNT) <= INLINING_TABLE)
        return function->start;
    /* After the unit come the first line, since 1.20, and then four bytes of flags. */
    uint64_t tables = FIELD_UNIT + (table->layout == GO_1_20 ? 3 : 2), address = function->start;
    struct value_runs inlining = {0};
    decode_runs(table, function, field(table, function, tables + INLINING_TABLE), &inlining);
    for (size_t i = 0; i < inlining.all.count && inlining.all.items[i].value >= 0; i++)
        address = inlining.all.items[i].end;
    ARRAY_FREE(&inlining.all);
    return address < function->end ? address : function->start;
}

uint32_t go_table_entry_file(struct go_table *table, uint64_t entry) {
    size_t rank = ARRAY_RANK(&table->functions, entry);
    if (rank && table->functions.items[rank - 1].start == entry)
        entry = first_own_address(table, &table->functions.items[rank - 1]);
    return go_table_line(table, entry).file;
}

const char *go_table_file(const struct go_table *table, uint32_t file) {
    return string_pool_text(&table->paths, file);
}
