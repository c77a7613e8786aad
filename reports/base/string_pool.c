/* Interned strings, stored in large chunks and found through a hash table; see string_pool.h. */
#include "reports/base/string_pool.h"

#include "reports/base/hash.h"

#include <string.h>

enum { CHUNK_SIZE = 1 << 16 };

struct string_slot {
    uint32_t hash, string; /* string is 0 in a free slot */
};

uint64_t string_hash(const char *text, size_t size) {
    const uint64_t multiplier = HASH_GOLDEN_RATIO;
    uint64_t hash = size, word;
    for (; size >= sizeof word; text += sizeof word, size -= sizeof word) {
        memcpy(&word, text, sizeof word);
        hash = (hash ^ word) * multiplier;
        hash ^= hash >> 32;
    }
    for (word = 0; size; size--)
        word = word << 8 | (unsigned char)*text++;
    return (hash ^ word ^ word >> 29) * multiplier;
}

static void grow_slots(struct string_pool *pool) {
    size_t count = pool->slot_count ? 2 * pool->slot_count : 256;
    struct string_slot *slots = memory_allocate(count, sizeof *slots);
    for (size_t i = 0; i < pool->slot_count; i++) {
        if (!pool->slots[i].string)
            continue;
        size_t at = pool->slots[i].hash;
        while (slots[at & (count - 1)].string)
            at++;
        slots[at & (count - 1)] = pool->slots[i];
    }
    free(pool->slots);
    pool->slots = slots;
    pool->slot_count = count;
}

static const char *store(struct string_pool *pool, const char *text, size_t size) {
    if (pool->unused_size <= size) {
        pool->unused_size = size < CHUNK_SIZE ? CHUNK_SIZE : size + 1;
        pool->unused = memory_resize(NULL, pool->unused_size, 1);
        ARRAY_PUSH(&pool->chunks, pool->unused);
    }
    char *copy = pool->unused;
    memcpy(copy, text, size);
    copy[size] = 0;
    pool->unused += size + 1;
    pool->unused_size -= size + 1;
    return copy;
}

uint32_t string_pool_add_bytes(struct string_pool *pool, const char *text, size_t size) {
    size = size ? strnlen(text, size) : 0;
    if (!size)
        return 0;
    if (!pool->texts.count)
        ARRAY_PUSH(&pool->texts, "");
    if (2 * pool->texts.count >= pool->slot_count)
        grow_slots(pool);
    uint32_t hash = (uint32_t)(string_hash(text, size) >> 32);
    for (size_t at = hash;; at++) {
        struct string_slot *slot = &pool->slots[at & (pool->slot_count - 1)];
        if (!slot->string) {
            *slot = (struct string_slot){hash, (uint32_t)pool->texts.count};
            ARRAY_PUSH(&pool->texts, store(pool, text, size));
            return slot->string;
        }
        if (slot->hash != hash)
            continue;
        const char *known = pool->texts.items[slot->string];
        if (!strncmp(known, text, size) && !known[size])
            return slot->string;
    }
}

uint32_t string_pool_add(struct string_pool *pool, const char *text) {
    return string_pool_add_bytes(pool, text, strlen(text));
}

void string_pool_free(struct string_pool *pool) {
    ARRAY_EACH (char *, chunk, &pool->chunks) {
        free(*chunk);
    }
    ARRAY_FREE(&pool->chunks);
    ARRAY_FREE(&pool->texts);
    free(pool->slots);
    *pool = (struct string_pool){0};
}
