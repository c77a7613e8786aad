#include "reports/heap.h"

#include "reports/helper.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    TOP_PAD = 2 << 20,
    MOST_KEPT = 128 << 20,
    PIECE_SIZE = 1 << 20,
    MOST_PIECES = (MOST_KEPT - 4 * TOP_PAD) / PIECE_SIZE,
    POPULATE_STEP = 256 << 10, /* others wait this long to change their mappings */
};

struct span {
    char *start, *end;
};

void heap_favour_speed(void) {
#ifdef __GLIBC__
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, MOST_KEPT);
    mallopt(M_TOP_PAD, TOP_PAD);
#endif
}

static void populate(void *context) {
    const struct span *span = context;
    for (char *at = span->start; at < span->end; at += POPULATE_STEP)
        if (madvise(at, POPULATE_STEP, MADV_POPULATE_WRITE) != 0)
            break;
}

/* The heap keeps what is freed here. Populating changes no contents, so it may race with their use.
 */
void heap_expect(size_t size) {
    static struct helper helper;
    static struct span span;
    static size_t most = 2 * PIECE_SIZE; /* less is not worth a thread */
    if (size <= most)
        return;
    most = size;
    helper_wait(&helper);
    char *old_end = sbrk(0);
    void *pieces[MOST_PIECES];
    size_t count = 0;
    for (; count < MOST_PIECES && count * PIECE_SIZE < size; count++)
        pieces[count] = malloc(PIECE_SIZE);
    span = (struct span){old_end, (char *)sbrk(0) - TOP_PAD};
    while (count)
        free(pieces[--count]);
    helper_start(&helper, populate, &span);
}
