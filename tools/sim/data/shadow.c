/* Keeps the shadow in a table of pages; see shadow.h.
 *
 * A page that one heap block fills has that block's label. A page of smaller blocks has a leaf,
 * with a label for each granule. So the shadow takes a quarter of the memory of small blocks, and
 * next to none for large ones. A block's first label has a mark, and its end is found by scanning.
 *
 * Two threads never own the same granule, so labels are written without a lock. Leaves are reused
 * but never unmapped, which makes a read that races with their release harmless. */
#include "tools/sim/data/shadow.h"

#include "tools/sim/data/areas.h"
#include "tools/sim/data/modules.h"

enum {
    PAGE_SHIFT = 12,
    TABLE_SHIFT = 30,
    TABLE_COUNT = ((ISA_ADDRESS_LIMIT - 1) >> TABLE_SHIFT) + 1,
    TABLE_PAGES = 1 << (TABLE_SHIFT - PAGE_SHIFT),
    GRANULE = 1 << DATA_GRANULE_SHIFT,
    PAGE_GRANULES = SHADOW_PAGE / GRANULE,
    STARTS_BLOCK = 1 << 15,
    LABEL_COUNT = STARTS_BLOCK,
    CHUNK_ITEMS = 1 << 12,
    MOST_CHUNKS = 1 << 16,
};
#define IS_LEAF (UINT32_C(1) << 31)

_Static_assert(1 << PAGE_SHIFT == SHADOW_PAGE, "pages");

/* Items of one size, numbered from 1. A free one starts with the number of the next. */
struct pool {
    uint32_t item_size, count, free;
    char *chunks[MOST_CHUNKS];
};

static struct shadow {
    struct pool leaves, directories;
    uint32_t label_count;
    uint32_t label_data[LABEL_COUNT];
    uint16_t labels[RECORD_MAX_DATA];
    struct shadow_page *tables[TABLE_COUNT];
} * shadow;

static uint64_t start_of_page(uint64_t address) {
    return address & -(uint64_t)SHADOW_PAGE;
}

void shadow_init(void) {
    shadow = data_reserve(sizeof *shadow);
    shadow->leaves.item_size = PAGE_GRANULES * sizeof(uint16_t);
    shadow->directories.item_size = PAGE_LINES * sizeof(uint64_t);
}

static void *pool_item(const struct pool *pool, uint32_t number) {
    return pool->chunks[number / CHUNK_ITEMS % MOST_CHUNKS] +
           (size_t)(number % CHUNK_ITEMS) * pool->item_size;
}

/* These two need sim.lock. */
static uint32_t pool_take(struct pool *pool) {
    uint32_t number = pool->free;
    if (number) {
        pool->free = *(uint32_t *)pool_item(pool, number);
        /* A thread that raced with the item's release may have written over the link. */
        pool->free = pool->free <= pool->count ? pool->free : 0;
        return number;
    }
    number = ++pool->count;
    RUNTIME_CHECK(number / CHUNK_ITEMS < MOST_CHUNKS);
    char **chunk = &pool->chunks[number / CHUNK_ITEMS];
    if (!*chunk)
        *chunk = data_reserve((size_t)CHUNK_ITEMS * pool->item_size);
    return number;
}

static void pool_give_back(struct pool *pool, uint32_t number) {
    *(uint32_t *)pool_item(pool, number) = pool->free;
    pool->free = number;
}

static uint16_t *leaf_of(uint32_t heap) {
    return pool_item(&shadow->leaves, heap & ~IS_LEAF);
}

uint32_t shadow_new_directory(void) {
    return SHADOW_SHARED | pool_take(&shadow->directories);
}

uint64_t *shadow_directory(uint32_t sharing) {
    return pool_item(&shadow->directories, sharing & ~SHADOW_SHARED);
}

OUT_OF_LINE struct shadow_page *add_table(struct shadow_page **place) {
    struct shadow_page *table = data_reserve(TABLE_PAGES * sizeof *table), *other = NULL;
    if (__atomic_compare_exchange_n(place, &other, table, false, __ATOMIC_ACQ_REL,
                                    __ATOMIC_ACQUIRE))
        return table;
    data_release(table, TABLE_PAGES * sizeof *table);
    return other;
}

struct shadow_page *shadow_page(uint64_t address) {
    struct shadow_page **place = &shadow->tables[(address >> TABLE_SHIFT) % TABLE_COUNT];
    struct shadow_page *table = __atomic_load_n(place, __ATOMIC_ACQUIRE);
    return (USUALLY(table) ? table : add_table(place)) + (address >> PAGE_SHIFT) % TABLE_PAGES;
}

/* A page that lies within one variable gets that as its area, and needs no further search. */
OUT_OF_LINE uint32_t learn_area(struct shadow_page *page, uint64_t address) {
    uint64_t start = start_of_page(address), end;
    lock_take(&sim.lock);
    uint32_t area = page->area = areas_find(address).value;
    lock_release(&sim.lock);
    if (!(area & AREA_OF_MODULE))
        return area;
    uint32_t datum = modules_datum(area & ~AREA_OF_MODULE, start, &end);
    if (end - start >= SHADOW_PAGE)
        __atomic_compare_exchange_n(&page->area, &area, datum, false, __ATOMIC_RELAXED,
                                    __ATOMIC_RELAXED);
    return area;
}

static uint32_t area_of(struct shadow_page *page, uint64_t address) {
    uint32_t area = __atomic_load_n(&page->area, __ATOMIC_RELAXED);
    return USUALLY(area) ? area : learn_area(page, address);
}

static uint16_t label_at(uint32_t heap, uint64_t address) {
    return heap & IS_LEAF ? leaf_of(heap)[address / GRANULE % PAGE_GRANULES] : (uint16_t)heap;
}

static uint32_t heap_of(const struct shadow_page *page) {
    return __atomic_load_n(&page->heap, __ATOMIC_ACQUIRE);
}

uint32_t shadow_datum(uint64_t address) {
    struct shadow_page *page = shadow_page(address);
    uint16_t label = label_at(heap_of(page), address) % LABEL_COUNT;
    if (label)
        return shadow->label_data[label];
    uint32_t area = area_of(page, address);
    uint64_t end;
    return area & AREA_OF_MODULE ? modules_datum(area & ~AREA_OF_MODULE, address, &end) : area;
}

OUT_OF_LINE void list_variables(uint32_t module, uint64_t address, uint32_t *granules) {
    uint64_t end = 0;
    for (uint32_t i = 0, datum = 0; i < LINE_GRANULES; i++, address += GRANULE) {
        if (address >= end)
            datum = modules_datum(module, address, &end);
        granules[i] = end - address >= GRANULE ? datum : 0;
    }
}

uint32_t shadow_line(uint64_t line, uint32_t granules[LINE_GRANULES]) {
    uint64_t address = line << LINE_SHIFT;
    struct shadow_page *page = shadow_page(address);
    uint32_t heap = heap_of(page);
    uint32_t below =
        heap && !(heap & IS_LEAF) ? shadow->label_data[heap % LABEL_COUNT] : area_of(page, address);
    if (!(heap & IS_LEAF) && !(below & AREA_OF_MODULE))
        return below;
    if (SELDOM(below & AREA_OF_MODULE))
        list_variables(below & ~AREA_OF_MODULE, address, granules);
    else
        for (unsigned i = 0; i < LINE_GRANULES; i++)
            granules[i] = below;
    if (!(heap & IS_LEAF))
        return 0;
    const uint16_t *labels = leaf_of(heap) + address / GRANULE % PAGE_GRANULES;
    for (unsigned i = 0; i < LINE_GRANULES; i++)
        granules[i] = choose(labels[i], shadow->label_data[labels[i] % LABEL_COUNT], granules[i]);
    return 0;
}

uint16_t shadow_label(uint32_t datum) {
    uint16_t *label = &shadow->labels[datum % RECORD_MAX_DATA];
    if (USUALLY(__atomic_load_n(label, __ATOMIC_ACQUIRE)) || shadow->label_count == LABEL_COUNT - 1)
        return *label;
    lock_take(&sim.lock);
    if (!*label && shadow->label_count < LABEL_COUNT - 1) {
        shadow->label_data[++shadow->label_count] = datum;
        __atomic_store_n(label, shadow->label_count, __ATOMIC_RELEASE);
        if (shadow->label_count == LABEL_COUNT - 1)
            process_reached_limit("places that allocate heap blocks", LABEL_COUNT - 2);
    }
    lock_release(&sim.lock);
    return *label;
}

bool shadow_is_short_of_labels(void) {
    return shadow->label_count > LABEL_COUNT / 2;
}

OUT_OF_LINE uint32_t add_leaf(struct shadow_page *page) {
    lock_take(&sim.lock);
    uint32_t heap = page->heap;
    if (!(heap & IS_LEAF)) {
        heap = IS_LEAF | pool_take(&shadow->leaves);
        memset(leaf_of(heap), 0, shadow->leaves.item_size);
        publish(&page->heap, heap);
    }
    lock_release(&sim.lock);
    return heap;
}

static void fill_page(struct shadow_page *page, uint16_t label) {
    if (!(heap_of(page) & IS_LEAF)) {
        publish(&page->heap, label);
        return;
    }
    lock_take(&sim.lock);
    if (page->heap & IS_LEAF)
        pool_give_back(&shadow->leaves, page->heap & ~IS_LEAF);
    publish(&page->heap, label);
    lock_release(&sim.lock);
}

void shadow_add_block(uint64_t start, uint64_t size, uint16_t label) {
    uint16_t mark = STARTS_BLOCK;
    for (uint64_t at = start, end = start + size, stop; at < end; at = stop, mark = 0) {
        struct shadow_page *page = shadow_page(at);
        stop = lesser(start_of_page(at) + SHADOW_PAGE, end);
        if (stop - at == SHADOW_PAGE) {
            fill_page(page, label | mark);
            continue;
        }
        uint32_t heap = heap_of(page);
        uint16_t *leaf = leaf_of(USUALLY(heap & IS_LEAF) ? heap : add_leaf(page));
        size_t first = at / GRANULE % PAGE_GRANULES, last = (stop - 1) / GRANULE % PAGE_GRANULES;
        leaf[first] = label | mark;
        for (size_t i = first + 1; i <= last; i++)
            leaf[i] = label;
    }
}

static void set_first_label(uint64_t start, uint16_t label) {
    struct shadow_page *page = shadow_page(start);
    uint32_t heap = heap_of(page);
    if (heap & IS_LEAF)
        leaf_of(heap)[start / GRANULE % PAGE_GRANULES] = label;
    else
        publish(&page->heap, label);
}

uint16_t shadow_open_block(uint64_t start) {
    uint32_t heap = heap_of(shadow_page(start));
    uint16_t label = label_at(heap, start);
    if (!(label & STARTS_BLOCK) || (!(heap & IS_LEAF) && start != start_of_page(start)))
        return 0;
    set_first_label(start, label - STARTS_BLOCK);
    return label - STARTS_BLOCK;
}

void shadow_keep_block(uint64_t start, uint16_t label) {
    set_first_label(start, label | STARTS_BLOCK);
}

uint64_t shadow_remove_block(uint64_t start, uint16_t label) {
    for (uint64_t at = start;; at = start_of_page(at) + SHADOW_PAGE) {
        struct shadow_page *page = shadow_page(at);
        uint32_t heap = heap_of(page);
        if (!(heap & IS_LEAF)) {
            if (heap != label)
                return at;
            publish(&page->heap, 0);
            continue;
        }
        uint16_t *leaf = leaf_of(heap);
        for (size_t i = at / GRANULE % PAGE_GRANULES; i < PAGE_GRANULES; leaf[i++] = 0)
            if (leaf[i] != label)
                return start_of_page(at) + i * GRANULE;
    }
}

void shadow_drop(uint64_t start, uint64_t end) {
    for (uint64_t at = start; at < end; at += SHADOW_PAGE) {
        if (!shadow->tables[(at >> TABLE_SHIFT) % TABLE_COUNT]) {
            at |= (UINT64_C(1) << TABLE_SHIFT) - SHADOW_PAGE;
            continue;
        }
        struct shadow_page *page = shadow_page(at);
        if (page->heap & IS_LEAF)
            pool_give_back(&shadow->leaves, page->heap & ~IS_LEAF);
        if (page->sharing & SHADOW_SHARED)
            pool_give_back(&shadow->directories, page->sharing & ~SHADOW_SHARED);
        if (page->heap | page->area | page->sharing)
            *page = (struct shadow_page){0};
    }
}
