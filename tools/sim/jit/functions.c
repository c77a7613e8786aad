/* A sorted array of the functions that a JIT has named, and that are still there; see jit.h. It
 * changes in the guest's system calls, with the vm's lock. */
#include "tools/sim/jit/jit.h"
#include "vm/base/spans.h"
#include "vm/code/renaming.h"

#include <sys/mman.h>

enum {
    MAX_FUNCTIONS = 1 << 20,
    MAX_MODULES = RECORD_MAX_MODULES / 4 * 3, /* the rest is left for libraries */
};

/* What is left of a function, once others have overwritten some of it. */
struct jit_function {
    uint64_t start, end;
    uint32_t name_hash;
    uint16_t module;
    uint8_t source; /* enum jit_source; 0 if it is not the whole function */
};

static struct jit_function *functions;
static size_t count;

/* The first that ends after the address. */
static size_t first_after(uint64_t address) {
    size_t known = __atomic_load_n(&count, __ATOMIC_ACQUIRE);
    return known ? spans_first_after(&functions->end, sizeof *functions, known, address) : 0;
}

uint32_t tool_jit_module(uint64_t address) {
    size_t index = first_after(address);
    return index < count && functions[index].start <= address ? functions[index].module : 0;
}

bool jit_function_starts_at(uint64_t address) {
    size_t index = first_after(address);
    return index < count && functions[index].start == address && functions[index].source;
}

static uint32_t hash_of(const char *name) {
    uint32_t hash = 0;
    for (; *name; name++)
        hash = hash * 31 + (unsigned char)*name;
    return hash;
}

static void warn_of_wrong_names(const char *reason) {
    char text[200];
    format(text, sizeof text,
           "%s, so code at an address that was used twice may have the wrong name", reason);
    tool_notice(text);
}

/* Returns 0 if there is no room. */
static uint16_t add_module(const struct jit_function *function, const char *name) {
    struct record_header *header = &sim.record->header;
    lock_take(&sim.lock);
    uint32_t id = header->module_count;
    struct record_text text = process_add_text(id < MAX_MODULES ? name : NULL, strlen(name));
    if (text.size) {
        sim.record->modules[id] = (struct record_module){
            .start = function->start, .end = function->end, .function_name = text};
        header->has_reused_code = true;
        publish(&header->module_count, id + 1);
    }
    lock_release(&sim.lock);
    return text.size ? id : 0;
}

static uint16_t replace_code(const struct jit_function *function, const struct jit_entry *entry) {
    /* If the function has run already, its counts are mixed up with those of the last one. Where
     * that is so for all, the later names are the better guess. */
    if (entry->is_batched && renaming_has_translations(function->start, function->end)) {
        warn_of_wrong_names("a JIT buffered the names of its functions");
        if (!sim.record->header.has_reused_code)
            return 0;
    }
    uint16_t module = add_module(function, entry->name);
    if (!module)
        warn_of_wrong_names("a JIT replaced too many functions");
    renaming_forget(function->start, function->end);
    return module;
}

/* Puts the function in the place of those from `first` up to `after`, apart from their ends. */
static void splice(size_t first, size_t after, struct jit_function function) {
    struct jit_function pieces[3], *piece = pieces;
    if (first < after && functions[first].start < function.start)
        *piece++ = (struct jit_function){functions[first].start, function.start, 0,
                                         functions[first].module, 0};
    *piece++ = function;
    if (first < after && functions[after - 1].end > function.end)
        *piece++ = (struct jit_function){function.end, functions[after - 1].end, 0,
                                         functions[after - 1].module, 0};
    size_t added = piece - pieces;
    if (first + added != after)
        memmove(functions + first + added, functions + after, (count - after) * sizeof *functions);
    memcpy(functions + first, pieces, added * sizeof *pieces);
    __atomic_store_n(&count, count + added - (after - first), __ATOMIC_RELEASE);
}

void jit_functions_add(const struct jit_entry *entry) {
    /* The perf map also names Python's functions, whose addresses are made up. */
    if (!entry->size || !*entry->name || entry->start >= ISA_ADDRESS_LIMIT ||
        entry->size > ISA_ADDRESS_LIMIT - entry->start)
        return;
    if (!functions)
        functions = system_reserve(MAX_FUNCTIONS * sizeof *functions, PROT_READ | PROT_WRITE);
    if (!functions || count + 2 > MAX_FUNCTIONS) {
        warn_of_wrong_names("a JIT named too many functions");
        return;
    }
    struct jit_function function = {entry->start, entry->start + entry->size, hash_of(entry->name),
                                    0, entry->source};
    size_t first = first_after(function.start), after = first;
    while (after < count && functions[after].start < function.end)
        after++;
    if (first < after) {
        /* A JIT may write both kinds of file, or list all its functions again. */
        const struct jit_function *old = &functions[first];
        if (old->source && old->start == function.start && old->end == function.end &&
            (old->source != function.source || old->name_hash == function.name_hash))
            return;
        function.module = replace_code(&function, entry);
    }
    splice(first, after, function);
}
