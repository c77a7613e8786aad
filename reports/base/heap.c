/* Tunes glibc's malloc, and faults pages in before they are needed; see heap.h. */
#include "reports/base/heap.h"

#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    TOP_PAD = 2 << 20,
    MOST_KEPT = 128 << 20,
    LEAST_EXPECTED = 2 << 20, /* less is not worth a huge page */
    GROWTH_SHARE = 8,         /* nor is an increase of less than this part */
    USUAL_MMAP_MAX = 1 << 16,
    POPULATE_STEP = 256 << 10, /* others wait this long to change their mappings */
};

void heap_favour_speed(void) {
#ifdef __GLIBC__
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, MOST_KEPT);
    mallopt(M_TOP_PAD, TOP_PAD);
#endif
}

/* Makes the heap hold so many free bytes, by allocating a block and freeing it, which malloc then
 * keeps. Returns the whole pages among them. */
static struct heap_span make_room(size_t size) {
    uintptr_t start = 0, page = (uintptr_t)getpagesize();
    size = MIN(size, MOST_KEPT - 4 * TOP_PAD);
#ifdef __GLIBC__
    mallopt(M_MMAP_MAX, 0);
    void *volatile block = malloc(size);
    mallopt(M_MMAP_MAX, USUAL_MMAP_MAX);
    start = (uintptr_t)block;
    free(block);
#endif
    return start
               ? (struct heap_span){(char *)roundup(start, page), (char *)((start + size) & -page)}
               : (struct heap_span){0};
}

/* The heap gets room for twice the size and all of that may get huge pages, since untouched memory
 * costs nothing. */
bool heap_expect(size_t size, struct heap_span *wanted) {
    static size_t most = LEAST_EXPECTED;
    if (size <= most + most / GROWTH_SHARE)
        return false;
    most = size;
    *wanted = make_room(2 * size);
    madvise(wanted->start, (size_t)(wanted->end - wanted->start), MADV_HUGEPAGE);
    wanted->end -= (wanted->end - wanted->start) / 2;
    return true;
}

void heap_populate(struct heap_span span) {
    for (char *at = span.start; at < span.end; at += POPULATE_STEP)
        if (madvise(at, POPULATE_STEP, MADV_POPULATE_WRITE) != 0)
            break;
}
