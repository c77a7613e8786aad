/* See models.h. This runs in the dispatcher and in system calls, and takes no lock. */
#include "tools/sim/valgrind/models.h"

#include "vm/base/system.h"

#include <sys/mman.h>

/* The first set is the shared one. Threads that find no spare go on using it. */
enum { MOST_SETS = 64, FIRST_LEVELS = VALGRIND_LL };

static struct lent_models {
    struct plain_models models;
    _Alignas(64) bool is_taken;
    bool is_ready;
} sets[MOST_SETS];

struct plain_cache valgrind_last_level;
/* The reference engine's, which runs the definition in place of the stamped caches. */
static struct plain_cache reference_caches[MOST_SETS][FIRST_LEVELS];

static struct stamped_cache *first_level(struct plain_models *models, unsigned level) {
    return level == VALGRIND_I1 ? &models->code : &models->data;
}

static struct lent_models *lent(struct plain_models *models) {
    return (struct lent_models *)models;
}

/* The tables are used at random, so on small pages they would fill the host's TLB. Those that fit
 * share one huge page. */
static void *allocate(size_t size) {
    enum { HUGE_PAGE = 2 << 20 };
    static uint64_t next, end;
    if (!end) { /* the first call comes before there are threads */
        uint64_t room = (uintptr_t)system_reserve(2 * HUGE_PAGE, PROT_READ | PROT_WRITE);
        if (!room)
            return NULL;
        next = (room + HUGE_PAGE - 1) & -(uint64_t)HUGE_PAGE;
        end = next + HUGE_PAGE;
        SYSCALL(madvise, next, HUGE_PAGE, MADV_HUGEPAGE);
    }
    uint64_t start = __atomic_fetch_add(&next, page_ceiling(size), __ATOMIC_RELAXED);
    return start + size <= end ? (void *)start : system_reserve(size, PROT_READ | PROT_WRITE);
}

static bool make_plain_cache(struct plain_cache *cache, unsigned level) {
    struct valgrind_cache shape = sim.settings->valgrind_caches[level];
    *cache = plain_cache_of(shape.size, shape.ways, shape.line_size);
    cache->sets = allocate(plain_cache_size(cache));
    return cache->sets;
}

static bool make_ready(struct lent_models *set) {
    for (unsigned level = 0; level < FIRST_LEVELS && !set->is_ready; level++) {
        struct valgrind_cache shape = sim.settings->valgrind_caches[level];
        struct stamped_cache *cache = first_level(&set->models, level);
        *cache = stamped_cache_of(shape.size, shape.ways, shape.line_size);
        void *memory = allocate(stamped_cache_size(cache));
        if (!memory || (sim.settings->reference_engine &&
                        !make_plain_cache(&reference_caches[set - sets][level], level)))
            return false;
        stamped_cache_place(cache, memory);
    }
    __atomic_store_n(&set->is_ready, true, __ATOMIC_RELEASE);
    return true;
}

bool valgrind_init(void) {
    return make_ready(sets) && make_plain_cache(&valgrind_last_level, VALGRIND_LL);
}

struct plain_models *valgrind_shared_models(void) {
    return &sets->models;
}

static void empty_plain_cache(const struct plain_cache *cache) {
    if (cache->sets)
        SYSCALL(madvise, cache->sets, plain_cache_size(cache), MADV_DONTNEED);
}

void valgrind_empty_caches(void) {
    empty_plain_cache(&valgrind_last_level);
    for (unsigned i = 0; i < MOST_SETS && __atomic_load_n(&sets[i].is_ready, __ATOMIC_ACQUIRE);
         i++) {
        for (unsigned level = 0; level < FIRST_LEVELS; level++) {
            struct stamped_cache *cache = first_level(&sets[i].models, level);
            SYSCALL(madvise, cache->lines, stamped_cache_size(cache), MADV_DONTNEED);
            stamped_cache_place(cache, cache->lines);
            empty_plain_cache(&reference_caches[i][level]);
        }
    }
}

/* One that gets no memory stays taken for good. */
struct plain_models *valgrind_take_spare(void) {
    for (struct lent_models *set = sets + 1; set < sets + MOST_SETS; set++)
        if (!__atomic_exchange_n(&set->is_taken, true, __ATOMIC_ACQUIRE))
            return make_ready(set) ? &set->models : NULL;
    return NULL;
}

void valgrind_give_back(struct plain_models *spare) {
    __atomic_store_n(&lent(spare)->is_taken, false, __ATOMIC_RELEASE);
}

void valgrind_reclaim_models(const struct plain_models *kept) {
    for (struct lent_models *set = sets; set < sets + MOST_SETS && set->is_ready; set++) {
        set->is_taken = &set->models == kept;
        set->models.users = 0;
    }
}

void valgrind_copy_models(struct plain_models *to, struct plain_models *from) {
    for (unsigned level = 0; level < FIRST_LEVELS; level++) {
        const struct plain_cache *plain = &reference_caches[lent(from) - sets][level];
        if (sim.settings->reference_engine)
            memcpy(reference_caches[lent(to) - sets][level].sets, plain->sets,
                   plain_cache_size(plain));
        else
            stamped_cache_copy(first_level(to, level), &to->clock, first_level(from, level));
    }
    to->history = from->history;
    memcpy(to->counters, from->counters, sizeof to->counters);
    memcpy(to->targets, from->targets, sizeof to->targets);
}

bool valgrind_misses_first_level(struct plain_view *view, unsigned level, uint64_t address,
                                 unsigned size) {
    if (sim.settings->reference_engine)
        return plain_cache_misses(&reference_caches[lent(view->models) - sets][level], address,
                                  size);
    return stamped_cache_misses(first_level(view->models, level), &view->clock, address, size);
}
