/* A hash map from a pair of 64-bit numbers to a 32-bit number, which is usually an array index.
 * A zeroed map is empty. For text keys, intern the text first (string_pool.h). */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define MAP_ABSENT UINT32_MAX

struct map {
    struct map_entry *entries;
    size_t count, capacity;
};

/* The key's value, or MAP_ABSENT. */
uint32_t map_get(const struct map *map, uint64_t key1, uint64_t key2);

/* The key's value. A new key gets the given one, so passing an array's count finds or appends. */
uint32_t map_intern(struct map *map, uint64_t key1, uint64_t key2, uint32_t value);

void map_set(struct map *map, uint64_t key1, uint64_t key2, uint32_t value);
void map_free(struct map *map);
