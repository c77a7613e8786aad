/* A perf_event ring buffer with its leading page, in a memfd that a client maps. */
#pragma once

#include "reports/perf_data/perf_record.h"

struct ring {
    int fd;
    struct perf_event_mmap_page *page;
    size_t size;     /* of the whole mapping */
    bool overwrites; /* the client cannot write, so it cannot say what it has read */
    uint64_t head;   /* the client could scribble on the page's copy */
    uint64_t woken;  /* the head at the last wake-up */
    uint32_t samples_since_woken;
    uint64_t lost; /* since the last record that fitted */
};

/* The size is a page, plus nothing or a power of two pages. Returns 0 or a negative errno. */
int ring_create(struct ring *ring, size_t size, bool writable);
void ring_destroy(struct ring *ring);

/* Appends one record, or counts it as lost and returns false. */
bool ring_write(struct ring *ring, const struct perf_origin *origin,
                const struct perf_bytes *record);

/* Whether the client, with these attributes, is due to be woken; if so, it is taken to be. */
bool ring_wakes(struct ring *ring, const struct perf_event_attr *attr);

/* For a client: appends the records that it has not yet read, and frees their space. */
void ring_read(struct perf_event_mmap_page *page, struct perf_bytes *records);
