/* Interned strings: equal texts get equal numbers, counting up from 1. Number 0 is the empty
 * string. A zeroed pool is empty, and a text never moves until the pool is freed. */
#pragma once

#include "reports/base/array.h"

#include <stdint.h>

struct string_pool {
    ARRAY(const char *) texts; /* texts.count bounds the numbers, unless it is 0 */
    struct string_slot *slots;
    size_t slot_count;
    ARRAY(char *) chunks;
    char *unused;
    size_t unused_size;
};

/* The text need not end in a zero byte; if it holds one, it ends there. */
uint32_t string_pool_add_bytes(struct string_pool *pool, const char *text, size_t size);
uint32_t string_pool_add(struct string_pool *pool, const char *text);
void string_pool_free(struct string_pool *pool);

static inline const char *string_pool_text(const struct string_pool *pool, uint32_t string) {
    return string ? pool->texts.items[string] : "";
}

/* Hashes text. The upper bits of the result are the best mixed, so take an index from those. */
uint64_t string_hash(const char *text, size_t size);
