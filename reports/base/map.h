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

/* Returns the key's value, or MAP_ABSENT. */
uint32_t map_get(const struct map *map, uint64_t key1, uint64_t key2);

/* Returns the key's value, after setting it to `value` if the key is new. Pass an array's count to
 * find an item's index or to learn that it must be appended. */
uint32_t map_intern(struct map *map, uint64_t key1, uint64_t key2, uint32_t value);

void map_set(struct map *map, uint64_t key1, uint64_t key2, uint32_t value);
void map_free(struct map *map);
