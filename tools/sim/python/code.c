/* Copies what is needed from a code object when it first runs, and drops that when it is freed.
 *
 * May run on the probe stack. Changes are made under sim.lock. Entries are reused but never
 * unmapped, so that a reader without the lock at worst finds nothing. */
#include "tools/sim/python/code.h"

#include "tools/sim/python/line_table.h"

#include <sys/mman.h>

enum { LONGEST_TEXT = 4096, CHUNK_SIZE = 1 << 20, FUNCTION_BUCKETS = 1 << 13 };

struct python_code *code_buckets[CODE_BUCKETS];

struct text {
    size_t size;
    char bytes[LONGEST_TEXT + 4];
};

/* Names */

static void append_character(struct text *text, uint32_t character) {
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    bool is_escaped_byte = character >= 0xdc80 && character <= 0xdcff; /* of a file name */
    unsigned more =
        is_escaped_byte ? 0 : (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    text->bytes[text->size++] = (char)(leads[more] | character >> 6 * more);
    while (more--)
        text->bytes[text->size++] = (char)(0x80 | (character >> 6 * more & 63));
}

/* As UTF-8; empty for any other object. */
static void read_string(struct text *text, uint64_t string) {
    text->size = 0;
    if (!(object_word(object_word(string, OBJECT_TYPE), TYPE_FLAGS) & TYPE_IS_STRING))
        return;
    uint64_t state = object_word(string, STRING_STATE) >> interpreter.offsets.string_state_shift;
    unsigned width = (state & STRING_KIND) >> __builtin_ctz(STRING_KIND);
    uint64_t at = !(state & STRING_IS_COMPACT) ? guest_word(string, interpreter.offsets.other_text)
                  : state & STRING_IS_ASCII    ? string + interpreter.offsets.ascii_text
                                               : string + interpreter.offsets.other_text;
    for (uint64_t left = at ? object_word(string, OBJECT_SIZE) : 0;
         left && text->size < LONGEST_TEXT; left--, at += width)
        append_character(text, width == 4   ? *(const uint32_t *)at
                               : width == 2 ? *(const uint16_t *)at
                                            : *(const uint8_t *)at);
}

static bool is_same_text(struct record_text known, const struct text *text) {
    return known.size == text->size &&
           !memcmp(record_text(sim.record, known), text->bytes, text->size);
}

static uint32_t hash_text(uint32_t hash, const struct text *text) {
    for (size_t i = 0; i < text->size; i++)
        hash = hash * 31 + (uint8_t)text->bytes[i];
    return hash;
}

/* Viewers tell functions apart by name and file alone, so the call stack does too. */
static uint32_t intern_function(const struct text *name, uint64_t code) {
    static uint32_t buckets[FUNCTION_BUCKETS], next[RECORD_MAX_PYTHON_FUNCTIONS];
    static struct text file;
    struct record_python_function *functions = sim.record->python_functions;
    read_string(&file, guest_word(code, interpreter.offsets.code_file));
    uint32_t *bucket = &buckets[hash_text(hash_text(0, name), &file) % FUNCTION_BUCKETS];
    for (uint32_t index = *bucket; index; index = next[index])
        if (is_same_text(functions[index].name, name) && is_same_text(functions[index].file, &file))
            return index;
    uint32_t index = sim.record->header.python_function_count;
    if (index == RECORD_MAX_PYTHON_FUNCTIONS) {
        process_reached_limit("Python functions", RECORD_MAX_PYTHON_FUNCTIONS - 1);
        return 0;
    }
    struct record_text last_file = functions[index - 1].file;
    functions[index] = (struct record_python_function){
        process_add_text(name->bytes, name->size),
        is_same_text(last_file, &file) ? last_file : process_add_text(file.bytes, file.size),
        guest_int(code, interpreter.offsets.code_first_line)};
    publish(&sim.record->header.python_function_count, index + 1);
    next[index] = *bucket;
    return *bucket = index;
}

/* Entries */

static struct python_code *free_entries[64];

static struct python_code *allocate(size_t size) {
    static char *chunk;
    static size_t left;
    unsigned size_class = 64 - __builtin_clzll(size - 1);
    struct python_code *code = free_entries[size_class];
    if (code) {
        free_entries[size_class] = code->next_free;
        return code;
    }
    size = (size_t)1 << size_class;
    if (!chunk || left < size) {
        chunk = system_reserve(greater(size, CHUNK_SIZE), PROT_READ | PROT_WRITE);
        left = chunk ? greater(size, CHUNK_SIZE) : 0;
        if (!chunk)
            return NULL;
    }
    code = (struct python_code *)chunk;
    chunk += size;
    left -= size;
    code->size_class = size_class;
    return code;
}

static struct python_code **link_to(uint64_t address) {
    struct python_code **link = code_bucket(address);
    while (*link && (*link)->address != address)
        link = &(*link)->next;
    return link;
}

static void drop(uint64_t address) {
    struct python_code **link = link_to(address), *code = *link;
    if (!code)
        return;
    __atomic_store_n(link, code->next, __ATOMIC_RELEASE);
    code->address = 0;
    code->next_free = free_entries[code->size_class];
    free_entries[code->size_class] = code;
}

static void insert(struct python_code *code, uint64_t address) {
    code->next = *code_bucket(address);
    __atomic_store_n(&code->address, address, __ATOMIC_RELEASE);
    __atomic_store_n(code_bucket(address), code, __ATOMIC_RELEASE);
}

void code_forget(uint64_t address) {
    lock_take(&sim.lock);
    drop(address);
    lock_release(&sim.lock);
}

/* Whether the object is a code object. The dynamic linker may have copied the type into the
 * executable, so the type is recognised by its deallocator and not by its address. */
static bool is_code(uint64_t object) {
    return checked_object_word(checked_object_word(object, OBJECT_TYPE), TYPE_DEALLOC) ==
           interpreter.free_code;
}

static bool qualifies(const struct text *qualified, const struct text *name) {
    size_t prefix = qualified->size - name->size;
    return qualified->size > name->size && qualified->bytes[prefix - 1] == '.' &&
           !memcmp(qualified->bytes + prefix, name->bytes, name->size);
}

/* Before 3.11 a qualified name is only a constant of the enclosing code. It comes next after the
 * code that it names, unless an earlier function had the same one. */
static void name_children(uint64_t parent) {
    static struct text name, qualified;
    uint64_t constants = guest_word(parent, interpreter.offsets.code_constants);
    const uint64_t *items = (const uint64_t *)(constants + TUPLE_ITEMS);
    uint64_t count = object_word(constants, OBJECT_SIZE);
    for (uint64_t child = 0; child < count; child++) {
        if (!is_code(items[child]) || *link_to(items[child]))
            continue;
        read_string(&name, guest_word(items[child], interpreter.offsets.code_name));
        for (uint64_t i = lesser(child + 2, count); i--;) {
            read_string(&qualified, items[i]);
            if (qualified.size == name.size && !memcmp(qualified.bytes, name.bytes, name.size))
                break;
            struct python_code *code = qualifies(&qualified, &name) ? allocate(sizeof *code) : NULL;
            if (code) {
                code->line_table = code->instruction_count = 0;
                code->function = intern_function(&qualified, items[child]);
                insert(code, items[child]);
                break;
            }
        }
    }
}

static struct line_reader read_lines(uint64_t address) {
    const struct python_offsets *offsets = &interpreter.offsets;
    uint64_t table = guest_word(address, offsets->code_lines);
    const uint8_t *bytes = (const uint8_t *)(table + BYTES_DATA + offsets->object_shift);
    return (struct line_reader){
        .format = offsets->line_format,
        .next = bytes,
        .end = bytes + object_word(table, OBJECT_SIZE),
        .instruction_count =
            offsets->code_bytes
                ? object_word(guest_word(address, offsets->code_bytes), OBJECT_SIZE) / 2
                : object_word(address, OBJECT_SIZE),
        .running_line = (int32_t)guest_int(address, offsets->code_first_line)};
}

/* Groups instructions into runs of one line, and returns how many runs there are. Leading
 * instructions without a line take the function's first. If `code` is NULL, this only counts. */
static uint32_t make_runs(struct python_code *code, struct line_reader reader) {
    unsigned shift = interpreter.offsets.position_shift;
    uint32_t last = 0, line = (uint32_t)reader.running_line;
    if (code) {
        code->runs[0] = (struct line_run){0};
        code->lines[0] = line;
    }
    while (line_table_next(&reader)) {
        bool starts_run = !last || reader.line != line;
        line = reader.line || last ? reader.line : line;
        last += starts_run;
        if (!code)
            continue;
        if (starts_run)
            code->runs[last] = (struct line_run){.low = code->origin + (reader.start << shift)};
        code->runs[last].span += (reader.stop - reader.start) << shift;
        code->lines[last] = line;
        for (uint32_t i = reader.start; i < reader.stop; i++)
            code->run_of[i] = last;
    }
    return last + 1;
}

static uint32_t function_of(uint64_t address) {
    static struct text name;
    const struct python_offsets *offsets = &interpreter.offsets;
    if (!guest_int(address, offsets->code_first_line))
        return 0;
    read_string(&name,
                guest_word(address, offsets->code_qualified_name ? offsets->code_qualified_name
                                                                 : offsets->code_name));
    return intern_function(&name, address);
}

static struct python_code *learn(uint64_t address) {
    const struct python_offsets *offsets = &interpreter.offsets;
    struct python_code *known = *link_to(address);
    uint64_t line_table = guest_word(address, offsets->code_lines);
    if (known && known->line_table == line_table)
        return known;
    uint32_t function = known && !known->line_table ? known->function : function_of(address);
    drop(address);

    struct line_reader reader = read_lines(address);
    size_t run_count = make_runs(NULL, reader);
    struct python_code *code = allocate(sizeof *code + run_count * sizeof *code->runs +
                                        (run_count + reader.instruction_count) * sizeof(uint32_t));
    if (!code)
        return NULL;
    code->line_table = line_table;
    code->function = function;
    code->bank_function = 0;
    code->origin = offsets->code_instructions ? (uint32_t)address + offsets->code_instructions : 0;
    code->instruction_count = reader.instruction_count;
    code->is_resumable = guest_int(address, offsets->code_flags) & CODE_RESUMABLE;
    code->lines = (uint32_t *)(code->runs + run_count);
    code->run_of = code->lines + run_count;
    make_runs(code, reader);
    insert(code, address);
    if (!offsets->code_qualified_name)
        name_children(address);
    return code;
}

struct python_code *code_learn(uint64_t address) {
    if (!is_code(address))
        return NULL;
    lock_take(&sim.lock);
    struct python_code *code = learn(address);
    lock_release(&sim.lock);
    return code;
}
