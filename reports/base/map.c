/* A hash map with open addressing and linear probing; see map.h. */
#include "reports/base/map.h"

#include "reports/base/hash.h"
#include "reports/base/memory.h"

#include <stdbool.h>
#include <stdlib.h>

struct map_entry {
    uint64_t key1, key2;
    uint32_t value;
    bool used;
};

static struct map_entry *probe(const struct map *map, uint64_t key1, uint64_t key2) {
    uint64_t hash = key1 * HASH_GOLDEN_RATIO;
    hash = (hash ^ (hash >> 32) ^ key2) * UINT64_C(0xd6e8feb86659fd93);
    for (hash ^= hash >> 32;; hash++) {
        struct map_entry *entry = &map->entries[hash & (map->capacity - 1)];
        if (!entry->used || (entry->key1 == key1 && entry->key2 == key2))
            return entry;
    }
}

static void grow(struct map *map) {
    struct map old = *map;
    map->capacity = old.capacity ? 2 * old.capacity : 16;
    map->entries = memory_allocate(map->capacity, sizeof *map->entries);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.entries[i].used)
            *probe(map, old.entries[i].key1, old.entries[i].key2) = old.entries[i];
    free(old.entries);
}

static struct map_entry *insert(struct map *map, uint64_t key1, uint64_t key2, uint32_t value) {
    if (4 * map->count >= 3 * map->capacity)
        grow(map);
    struct map_entry *entry = probe(map, key1, key2);
    if (!entry->used) {
        *entry = (struct map_entry){key1, key2, value, true};
        map->count++;
    }
    return entry;
}

uint32_t map_get(const struct map *map, uint64_t key1, uint64_t key2) {
    if (!map->count)
        return MAP_ABSENT;
    const struct map_entry *entry = probe(map, key1, key2);
    return entry->used ? entry->value : MAP_ABSENT;
}

uint32_t map_intern(struct map *map, uint64_t key1, uint64_t key2, uint32_t value) {
    return insert(map, key1, key2, value)->value;
}

void map_set(struct map *map, uint64_t key1, uint64_t key2, uint32_t value) {
    insert(map, key1, key2, value)->value = value;
}

void map_free(struct map *map) {
    free(map->entries);
    *map = (struct map){0};
}
