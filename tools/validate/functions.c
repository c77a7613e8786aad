/* Finds the function at a place through the file's symbols; see functions.h. */
#include "tools/validate/functions.h"

#include "reports/base/text.h"

/* Offset 0 holds a file's header and never code, so it is used to mean "the rest of the file". */
bool functions_is_entry(struct place place) {
    return place.offset != 0;
}

/* The name is NULL if no function is known there. */
static struct symbol symbol_at(struct functions *functions, struct place place, uint64_t *address) {
    const char *path = string_pool_text(functions->files, place.file);
    if (path[0] != '/' || !functions_is_entry(place))
        return (struct symbol){0};
    while (functions->symbols.count <= place.file)
        ARRAY_PUSH(&functions->symbols, NULL);
    struct symbols **symbols = &functions->symbols.items[place.file];
    if (!*symbols)
        *symbols = symbols_open(path, NULL, false);
    if (!symbols_address_of_offset(*symbols, place.offset, address))
        return (struct symbol){0};
    return symbols_function(*symbols, *address);
}

void functions_group(struct functions *functions, const struct place_counts *by_place,
                     struct place_counts *by_function) {
    ARRAY_EACH (struct place_count, counted, &by_place->all) {
        struct place entry = counted->place;
        uint64_t address = 0;
        struct symbol symbol = symbol_at(functions, entry, &address);
        entry.offset = symbol.name ? entry.offset + symbol.entry - address : 0;
        place_counts_add(by_function, entry, counted->count);
    }
    place_counts_sort(by_function);
}

char *functions_name(struct functions *functions, struct place place) {
    uint64_t address;
    const char *name = symbol_at(functions, place, &address).name;
    if (!name)
        name = place.file ? text_base_name(string_pool_text(functions->files, place.file))
                          : SYMBOLS_ANONYMOUS;
    return memory_copy_string(name);
}

void functions_free(struct functions *functions) {
    ARRAY_EACH (struct symbols *, symbols, &functions->symbols) {
        if (*symbols)
            symbols_close(*symbols);
    }
    ARRAY_FREE(&functions->symbols);
}
