/* Sorts from the lowest digit up, skipping digits in which all keys agree; see sort.h. */
#include "reports/base/sort.h"

#include "reports/base/memory.h"

#include <stdlib.h>
#include <string.h>

/* Wide digits take fewer passes, but their table is not worth clearing for a few items. */
enum { NARROW_DIGIT_BITS = 8, WIDE_DIGIT_BITS = 11, MANY_ITEMS = 4096 };

static uint64_t key_of(const char *item) {
    uint64_t key;
    memcpy(&key, item, sizeof key);
    return key;
}

static void distribute(const char *from, char *to, size_t count, size_t size, unsigned shift,
                       uint64_t mask) {
    size_t next[1 << WIDE_DIGIT_BITS];
    memset(next, 0, (mask + 1) * sizeof *next);
    for (size_t i = 0; i < count; i++)
        next[key_of(from + i * size) >> shift & mask] += size;
    for (size_t digit = 0, offset = 0; digit <= mask; digit++) {
        size_t bytes = next[digit];
        next[digit] = offset;
        offset += bytes;
    }
    for (const char *item = from; item < from + count * size; item += size) {
        size_t *place = &next[key_of(item) >> shift & mask], offset = *place;
        *place = offset + size;
        if (size == 2 * sizeof(uint64_t)) /* a key and an index, copied without a call */
            memcpy(to + offset, item, 2 * sizeof(uint64_t));
        else
            memcpy(to + offset, item, size);
    }
}

void sort_by_key(void *items, size_t count, size_t size) {
    char *from = items;
    uint64_t varying = 0;
    bool is_sorted = true;
    for (size_t i = 1; i < count; i++) {
        uint64_t key = key_of(from + i * size), previous = key_of(from + (i - 1) * size);
        varying |= key ^ previous;
        is_sorted &= previous <= key;
    }
    if (is_sorted)
        return;
    char *spare = memory_resize(NULL, count, size), *to = spare;
    uint64_t mask = (1 << (count < MANY_ITEMS ? NARROW_DIGIT_BITS : WIDE_DIGIT_BITS)) - 1;
    while (varying) {
        unsigned shift = (unsigned)__builtin_ctzll(varying);
        varying &= ~(mask << shift);
        distribute(from, to, count, size, shift, mask);
        char *sorted = to;
        to = from;
        from = sorted;
    }
    if (from != items)
        memcpy(items, from, count * size);
    free(spare);
}
