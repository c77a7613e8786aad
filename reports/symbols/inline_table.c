/* Flattens each function's tree of inlined calls into segments of addresses; see inline_table.h. */
#include "reports/symbols/inline_table.h"

#include "reports/base/sort.h"
#include "reports/base/string_pool.h"
#include "reports/symbols/inline_names.h"
#include "reports/symbols/line_table.h"

#include <dwarf.h>
#include <sys/param.h>

/* Real programs stay far below this depth, which bounds the work on a broken file. */
enum { DEEPEST_NESTING = 1024 };

/* It reaches up to the next one. */
struct segment {
    uint64_t start;
    uint64_t call;
};

struct real_function {
    uint64_t entry; /* its offset in .debug_info */
    uint32_t first_segment, segment_count;
    bool is_read;
};

struct unit_code {
    dwarf_ranges ranges; /* the owner is an index of real_functions */
    bool is_read;
};

struct inline_table {
    struct dwarf_file *dwarf;
    struct line_table *lines, *supplement_lines;
    struct unit_code *units; /* in the order of the file's */
    ARRAY(struct real_function) real_functions;
    ARRAY(struct segment) segments;
    ARRAY(struct inlined_call) calls; /* from 1 */
    ARRAY(struct inlined_function) functions;
    struct map by_origin, by_name, by_level; /* each leads to an index of functions */
    struct string_pool names;
    struct inline_names naming;

    /* The next lookup is usually a little further on in the same range of the same function. */
    uint64_t last_address, last_range_end;
    size_t last_segment, last_segments_end;

    dwarf_ranges call_ranges; /* of the function that is being read; the owner is a call */
};

struct inline_table *inline_table_read(const struct elf_file *file, struct line_table **lines) {
    struct elf_file supplement;
    dwarf_open_supplement(&supplement, file);
    struct dwarf_file *dwarf = dwarf_file_read(file, &supplement);
    struct inline_table *table = NULL;
    if (!*lines)
        *lines = line_table_read(file, dwarf);
    if (dwarf && *lines) {
        table = memory_allocate(1, sizeof *table);
        table->dwarf = dwarf;
        table->lines = *lines;
        table->supplement_lines = line_table_read(&supplement, dwarf->supplement);
        table->units = memory_allocate(dwarf->units.count, sizeof *table->units);
        ARRAY_PUSH(&table->calls, (struct inlined_call){0});
    } else {
        dwarf_file_free(dwarf);
    }
    elf_file_close(&supplement);
    return table;
}

void inline_table_free(struct inline_table *table) {
    if (!table)
        return;
    for (size_t i = 0; i < table->dwarf->units.count; i++)
        ARRAY_FREE(&table->units[i].ranges);
    free(table->units);
    dwarf_file_free(table->dwarf);
    line_table_free(table->supplement_lines);
    ARRAY_FREE(&table->real_functions);
    ARRAY_FREE(&table->segments);
    ARRAY_FREE(&table->calls);
    ARRAY_FREE(&table->functions);
    ARRAY_FREE(&table->call_ranges);
    map_free(&table->by_origin);
    map_free(&table->by_name);
    map_free(&table->by_level);
    string_pool_free(&table->names);
    inline_names_free(&table->naming);
    free(table);
}

static const char *file_path(struct inline_table *table, const struct dwarf_unit *unit,
                             uint64_t number) {
    struct line_table *lines =
        unit->file == table->dwarf->supplement ? table->supplement_lines : table->lines;
    return lines ? line_table_unit_file(lines, unit->lines, number) : "";
}

/* Takes over the name. */
static uint32_t intern_function(struct inline_table *table, char *name, const char *file,
                                uint32_t line) {
    uint32_t text = string_pool_add(&table->names, name);
    free(name);
    uint32_t index = map_intern(&table->by_name, text, string_pool_add(&table->names, file),
                                (uint32_t)table->functions.count);
    if (index == table->functions.count)
        ARRAY_PUSH(&table->functions,
                   (struct inlined_function){string_pool_text(&table->names, text), file, line});
    return index;
}

/* Returns MAP_ABSENT for a function without a name, as when its supplement is missing. */
static uint32_t function_from(struct inline_table *table, struct dwarf_place origin) {
    uint32_t index = map_get(&table->by_origin, (uintptr_t)origin.unit, origin.offset);
    if (index != MAP_ABSENT)
        return index;
    struct declaration declaration = inline_names_describe(&table->naming, origin);
    if (!declaration.name)
        return MAP_ABSENT;
    const char *file =
        declaration.file_unit ? file_path(table, declaration.file_unit, declaration.file) : "";
    index = intern_function(table, declaration.name, file, declaration.line);
    map_set(&table->by_origin, (uintptr_t)origin.unit, origin.offset, index);
    return index;
}

static uint32_t next_level(struct inline_table *table, uint32_t first, uint32_t level) {
    uint32_t index = map_get(&table->by_level, first, level);
    if (index == MAP_ABSENT) {
        struct inlined_function function = table->functions.items[first];
        index = intern_function(table, memory_format("%s'%u", function.name, level), function.file,
                                function.line);
        map_set(&table->by_level, first, level, index);
    }
    return index;
}

/* An entry whose children are being read, and the innermost call that they lie in. */
struct nesting {
    uint32_t call;
    uint32_t function; /* without its level; MAP_ABSENT if the entry is a mere block */
};

static struct nesting add_call(struct inline_table *table, const struct dwarf_entry *entry,
                               const struct nesting *outer, size_t depth) {
    struct nesting added = {outer[depth - 1].call,
                            function_from(table, dwarf_reference(entry, DWARF_ORIGIN))};
    if (added.function == MAP_ABSENT)
        return added;
    uint32_t level = 1;
    for (size_t i = 0; i < depth; i++)
        level += outer[i].function == added.function;
    struct inlined_call call = {
        .file = dwarf_has(entry, DWARF_CALL_FILE)
                    ? file_path(table, entry->unit, dwarf_number(entry, DWARF_CALL_FILE))
                    : "",
        .outer = added.call,
        .function = level > 1 ? next_level(table, added.function, level) : added.function};
    call.line = *call.file ? (uint32_t)dwarf_number(entry, DWARF_CALL_LINE) : 0;
    added.call = (uint32_t)table->calls.count;
    ARRAY_PUSH(&table->calls, call);
    dwarf_add_ranges(entry, added.call, &table->call_ranges);
    return added;
}

static bool is_block(uint16_t tag) {
    return tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block;
}

static void read_calls(struct inline_table *table, struct dwarf_unit *unit, uint64_t offset) {
    struct nesting open[DEEPEST_NESTING];
    struct dwarf_cursor cursor = dwarf_cursor_at(unit, offset);
    struct dwarf_entry entry;
    dwarf_next(&cursor, &entry);
    open[0] = (struct nesting){0, MAP_ABSENT};
    for (size_t depth = entry.has_children; depth && dwarf_next(&cursor, &entry);) {
        bool is_call = entry.tag == DW_TAG_inlined_subroutine;
        if (!entry.tag) {
            depth--;
        } else if (depth < DEEPEST_NESTING && (is_call || is_block(entry.tag))) {
            open[depth] = is_call ? add_call(table, &entry, open, depth)
                                  : (struct nesting){open[depth - 1].call, MAP_ABSENT};
            depth += entry.has_children;
        } else {
            dwarf_skip_children(&cursor, &entry);
        }
    }
}

/* Cuts the addresses at both ends of every range, and paints each range over those pieces. Inner
 * calls come later, so they end up on top. */
static void make_segments(struct inline_table *table, struct real_function *function) {
    size_t first = table->segments.count, count = 0;
    ARRAY_RESERVE(&table->segments, 2 * table->call_ranges.count + 1);
    struct segment *segments = table->segments.items + first;
    segments[count++] = (struct segment){0};
    ARRAY_EACH (const struct dwarf_range, range, &table->call_ranges) {
        segments[count++] = (struct segment){range->start, 0};
        segments[count++] = (struct segment){range->end, 0};
    }
    sort_by_key(segments + 1, count - 1, sizeof *segments);
    size_t kept = 1;
    for (size_t i = 1; i < count; i++)
        if (segments[i].start != segments[kept - 1].start)
            segments[kept++] = segments[i];
    ARRAY_EACH (const struct dwarf_range, range, &table->call_ranges) {
        size_t i = sort_rank(segments, kept, sizeof *segments, range->start) - 1;
        for (; segments[i].start < range->end; i++)
            segments[i].call = range->owner;
    }
    table->call_ranges.count = 0;
    table->segments.count += kept;
    function->first_segment = (uint32_t)first;
    function->segment_count = (uint32_t)kept;
}

static void fill_in_file(struct inline_table *table, uint64_t call, const char *file) {
    table->functions.items[table->calls.items[call].function].file = file;
}

static bool lacks_file(const struct inline_table *table, uint64_t call) {
    return call && !*table->functions.items[table->calls.items[call].function].file;
}

/* Go does not say where an inlined function is defined, but its calls and its code tell. */
static void infer_files(struct inline_table *table, const struct real_function *function,
                        size_t first_call) {
    for (size_t i = first_call; i < table->calls.count; i++)
        if (lacks_file(table, table->calls.items[i].outer))
            fill_in_file(table, table->calls.items[i].outer, table->calls.items[i].file);
    for (size_t i = 0; i < function->segment_count; i++) {
        struct segment segment = table->segments.items[function->first_segment + i];
        if (lacks_file(table, segment.call))
            fill_in_file(table, segment.call,
                         line_table_file(table->lines,
                                         line_table_find(table->lines, segment.start, false).file));
    }
}

/* A function may lie in a namespace, a class or another function, so nearly all entries are read.
 */
static void find_functions(struct inline_table *table, struct dwarf_unit *unit,
                           dwarf_ranges *ranges) {
    struct dwarf_cursor cursor = dwarf_cursor_at(unit, unit->first_entry);
    for (struct dwarf_entry entry; dwarf_next(&cursor, &entry);) {
        if (entry.tag == DW_TAG_subprogram) {
            size_t known = ranges->count;
            dwarf_add_ranges(&entry, table->real_functions.count, ranges);
            if (ranges->count > known)
                ARRAY_PUSH(&table->real_functions, (struct real_function){.entry = entry.offset});
        } else if (entry.tag == DW_TAG_inlined_subroutine || entry.tag == DW_TAG_enumeration_type) {
            dwarf_skip_children(&cursor, &entry);
        }
    }
    ARRAY_SORT_BY_KEY(ranges);
}

/* Returns NULL if no range holds the address. Lowers *end to where the answer may change. */
static const struct dwarf_range *find_range(const dwarf_ranges *ranges, uint64_t address,
                                            uint64_t *end) {
    size_t rank = ARRAY_RANK(ranges, address);
    if (rank < ranges->count)
        *end = MIN(*end, ranges->items[rank].start);
    if (!rank || address >= ranges->items[rank - 1].end)
        return NULL;
    *end = MIN(*end, ranges->items[rank - 1].end);
    return &ranges->items[rank - 1];
}

static const struct real_function *find_real_function(struct inline_table *table, uint64_t address,
                                                      uint64_t *end) {
    *end = UINT64_MAX;
    const struct dwarf_range *range = find_range(&table->dwarf->code, address, end);
    if (!range)
        return NULL;
    struct dwarf_unit *unit = dwarf_unit_whole(&table->dwarf->units.items[range->owner]);
    struct unit_code *code = &table->units[range->owner];
    if (!code->is_read)
        find_functions(table, unit, &code->ranges);
    code->is_read = true;
    if (!(range = find_range(&code->ranges, address, end)))
        return NULL;
    struct real_function *function = &table->real_functions.items[range->owner];
    if (!function->is_read) {
        size_t first_call = table->calls.count;
        read_calls(table, unit, function->entry);
        make_segments(table, function);
        infer_files(table, function, first_call);
    }
    function->is_read = true;
    return function;
}

uint32_t inline_table_find(struct inline_table *table, uint64_t address, uint64_t *end) {
    if (address < table->last_address || address >= table->last_range_end) {
        const struct real_function *function = find_real_function(table, address, end);
        if (!function)
            return 0;
        table->last_range_end = *end;
        table->last_segments_end = function->first_segment + function->segment_count;
        table->last_segment = (size_t)function->first_segment - 1 +
                              sort_rank(table->segments.items + function->first_segment,
                                        function->segment_count, sizeof(struct segment), address);
    }
    const struct segment *segments = table->segments.items;
    size_t next = table->last_segment + 1;
    while (next < table->last_segments_end && segments[next].start <= address)
        next++;
    table->last_address = address;
    table->last_segment = next - 1;
    *end = MIN(table->last_range_end,
               next < table->last_segments_end ? segments[next].start : UINT64_MAX);
    return (uint32_t)segments[next - 1].call;
}

struct inlined_call inline_table_call(const struct inline_table *table, uint32_t number) {
    return table->calls.items[number];
}

struct inlined_function inline_table_function(const struct inline_table *table, uint32_t number) {
    return table->functions.items[number];
}
