/* The kernel's side of the mapped page and the ring, as perf_event_open(2) describes them. */
#include "tools/pmu/ring.h"
#include "tools/collector/shared_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

static size_t page_size(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

static size_t data_size(const struct ring *ring) {
    return ring->size - page_size();
}

int ring_create(struct ring *ring, size_t size, bool writable) {
    enum { LARGEST = 1 << 30 };
    size = roundup(size, page_size());
    if (size == 0 || !powerof2(size - page_size()))
        return -EINVAL;
    if (size - page_size() > LARGEST)
        return -ENOMEM;
    int fd = shared_file_create("perf_event", size);
    void *page = MAP_FAILED;
    if (fd >= 0)
        page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (page == MAP_FAILED) {
        if (fd >= 0)
            close(fd);
        return -ENOMEM;
    }
    *ring = (struct ring){.fd = fd, .page = page, .size = size, .overwrites = !writable};
    /* No capability is set and the index is 0, which tells clients to use read(), not rdpmc. */
    ring->page->cap_bit0_is_deprecated = 1;
    ring->page->size = offsetof(struct perf_event_mmap_page, __reserved);
    ring->page->data_offset = page_size();
    ring->page->data_size = data_size(ring);
    return 0;
}

void ring_destroy(struct ring *ring) {
    if (ring->page) {
        munmap(ring->page, ring->size);
        close(ring->fd);
    }
    *ring = (struct ring){0};
}

static void append(struct ring *ring, const struct perf_bytes *bytes) {
    unsigned char *data = (unsigned char *)ring->page + page_size();
    size_t offset = ring->head % data_size(ring);
    size_t first = MIN(bytes->count, data_size(ring) - offset);
    memcpy(data + offset, bytes->items, first);
    memcpy(data, bytes->items + first, bytes->count - first);
    ring->head += bytes->count;
}

bool ring_write(struct ring *ring, const struct perf_origin *origin,
                const struct perf_bytes *record) {
    struct perf_bytes notice = {0};
    if (ring->lost)
        perf_put_lost(&notice, origin, ring->lost);
    uint64_t tail = __atomic_load_n(&ring->page->data_tail, __ATOMIC_ACQUIRE);
    uint64_t unread = ring->overwrites ? 0 : ring->head - tail;
    bool fits = unread < data_size(ring) && notice.count + record->count < data_size(ring) - unread;
    if (fits) {
        if (notice.count)
            append(ring, &notice);
        append(ring, record);
        __atomic_store_n(&ring->page->data_head, ring->head, __ATOMIC_RELEASE);
    }
    ring->lost = fits ? 0 : ring->lost + 1;
    ARRAY_FREE(&notice);
    return fits;
}

bool ring_wakes(struct ring *ring, const struct perf_event_attr *attr) {
    bool by_bytes = attr->watermark && attr->wakeup_watermark;
    uint64_t mark = by_bytes ? MIN(attr->wakeup_watermark, data_size(ring)) : data_size(ring) / 2;
    bool due =
        ring->head - ring->woken > mark || (!attr->watermark && attr->wakeup_events &&
                                            ring->samples_since_woken >= attr->wakeup_events);
    if (due) {
        ring->woken = ring->head;
        ring->samples_since_woken = 0;
    }
    return due;
}

void ring_read(struct perf_event_mmap_page *page, struct perf_bytes *records) {
    const unsigned char *data = (unsigned char *)page + page->data_offset;
    uint64_t head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE);
    size_t offset = page->data_tail % page->data_size;
    size_t size = MIN(head - page->data_tail, page->data_size);
    size_t first = MIN(size, page->data_size - offset);
    perf_put(records, data + offset, first);
    perf_put(records, data, size - first);
    __atomic_store_n(&page->data_tail, head, __ATOMIC_RELEASE);
}
