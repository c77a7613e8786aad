/* Counts by place, and the mappings that turn an address into a place; see places.h. */
#include "tools/host/places.h"

#include "tools/host/process_maps.h"

#include <string.h>

void place_counts_add(struct place_counts *counts, struct place place, uint64_t count) {
    uint32_t at = map_intern(&counts->index, place.file, place.offset, (uint32_t)counts->all.count);
    if (at == counts->all.count)
        ARRAY_PUSH(&counts->all, (struct place_count){place, 0});
    counts->all.items[at].count += count;
    counts->total += count;
}

uint64_t place_counts_get(const struct place_counts *counts, struct place place) {
    uint32_t at = map_get(&counts->index, place.file, place.offset);
    return at == MAP_ABSENT ? 0 : counts->all.items[at].count;
}

static int largest_first(const void *a, const void *b) {
    return COMPARE(((const struct place_count *)b)->count, ((const struct place_count *)a)->count);
}

void place_counts_sort(struct place_counts *counts) {
    ARRAY_SORT(&counts->all, largest_first);
    for (uint32_t at = 0; at < counts->all.count; at++) {
        struct place place = counts->all.items[at].place;
        map_set(&counts->index, place.file, place.offset, at);
    }
}

void place_counts_free(struct place_counts *counts) {
    ARRAY_FREE(&counts->all);
    map_free(&counts->index);
    *counts = (struct place_counts){0};
}

void code_mappings_add(code_mappings *mappings, struct string_pool *files, const char *name,
                       uint64_t start, uint64_t end, uint64_t offset) {
    struct place place = {0};
    if (strcmp(name, PLACE_VDSO) == 0)
        place.file = string_pool_add(files, name);
    else if (name[0] == '/' && name[1] != '/') /* perf events say "//anon" */
        place = (struct place){string_pool_add(files, name), offset};
    ARRAY_PUSH(mappings, (struct code_mapping){start, end, place});
}

static void read_mappings(code_mappings *mappings, struct string_pool *files, pid_t thread) {
    struct process_maps maps = process_maps_open(thread);
    mappings->count = 0;
    while (process_maps_next(&maps))
        if (maps.is_executable)
            code_mappings_add(mappings, files, maps.name, maps.start, maps.end, maps.offset);
    process_maps_close(&maps);
}

bool code_mapping_place(const struct code_mapping *mapping, uint64_t address, struct place *place) {
    if (address < mapping->start || address >= mapping->end)
        return false;
    *place = mapping->place;
    if (place->file)
        place->offset += address - mapping->start;
    return true;
}

bool code_mappings_find(const code_mappings *mappings, uint64_t address, struct place *place) {
    for (size_t i = mappings->count; i-- > 0;)
        if (code_mapping_place(&mappings->items[i], address, place))
            return true;
    *place = (struct place){0};
    return false;
}

struct place code_mappings_locate(code_mappings *mappings, struct string_pool *files, pid_t thread,
                                  uint64_t address) {
    struct place place;
    if (!code_mappings_find(mappings, address, &place)) {
        read_mappings(mappings, files, thread);
        code_mappings_find(mappings, address, &place);
    }
    return place;
}
