/* A stable radix sort, several times faster than qsort on the tables that a profile is made of. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Sorts structs whose first member is a uint64_t by that member. */
void sort_by_key(void *items, size_t count, size_t size);

/* In an array sorted like that, the number of items whose key is at most the given one. */
static inline size_t sort_rank(const void *items, size_t count, size_t size, uint64_t key) {
    size_t low = 0;
    while (count) {
        size_t half = count / 2;
        bool is_above = *(const uint64_t *)((const char *)items + (low + half) * size) <= key;
        low = is_above ? low + count - half : low;
        count = half;
    }
    return low;
}

#define ARRAY_SORT_BY_KEY(array) sort_by_key((array)->items, (array)->count, sizeof *(array)->items)
#define ARRAY_RANK(array, key) \
    sort_rank((array)->items, (array)->count, sizeof *(array)->items, key)
