/* Code that has been emitted must be published before anything leads to it, since not every
 * processor fetches what was just stored. So the vm patches and takes back jumps only through these
 * functions. Where fetching is coherent they add nothing. They need the vm's lock. */
#pragma once

#include "vm/code/cache.h"

#include <linux/membarrier.h>

static inline void publish_code(void) {
    if (ISA_FETCH_IS_COHERENT)
        return;
    if (cache.published.hot < cache.code.hot)
        isa_publish_code(cache.published.hot, cache.code.hot);
    if (cache.published.cold < cache.code.cold)
        isa_publish_code(cache.published.cold, cache.code.cold);
    /* A newer pool lies within the hot code above. */
    uint8_t *pool_used = cache.published.pool_end == cache.code.pool_end ? cache.code.pool
                                                                         : cache.published.pool_end;
    if (cache.published.pool < pool_used)
        isa_publish_code(cache.published.pool, pool_used);
    cache.published = cache.code;
}

/* A thread that fetches a patched jump also fetches the code that was published before it. That
 * does not hold for one that loads the code's address from a table, so for that the kernel makes
 * every running thread drop what it has fetched ahead. */
static inline void publish_for_table(void) {
    publish_code();
    if (ISA_FETCH_IS_COHERENT || thread_is_alone())
        return;
    if (SYSCALL(membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE, 0) == -EPERM &&
        !SYSCALL(membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE, 0))
        SYSCALL(membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE, 0);
}

static inline void publish_and_patch(uint8_t *site, const uint8_t *to) {
    publish_code();
    isa_patch_jump(site, to);
}

/* What is emitted over a jump that was taken back has to be published again. */
static inline bool publish_note_taken_back(bool is_taken_back) {
    if (!ISA_FETCH_IS_COHERENT && cache.published.hot > cache.code.hot)
        cache.published.hot = cache.code.hot;
    return is_taken_back;
}

static inline bool publish_drop_jump(struct isa_jump *jump) {
    return publish_note_taken_back(isa_drop_jump(&cache.code, jump));
}

static inline bool publish_fall_through(struct isa_translation *translation, unsigned exit,
                                        bool keep_jump) {
    return publish_note_taken_back(isa_fall_through(&cache.code, translation, exit, keep_jump));
}
