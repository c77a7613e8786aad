/* Tunes malloc for a process that uses megabytes for a short time. There, the page fault on first
 * use can cost more than all the work that is then done in the page. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Keeps freed memory for reuse by any thread. Call it before starting threads. */
void heap_favour_speed(void);

struct heap_span {
    char *start, *end;
};

/* After heap_favour_speed, asks for huge pages for the next allocations, of about this size in all.
 * Returns whether it has set `wanted` to memory that is worth populating. Only one thread may be in
 * it at a time. */
bool heap_expect(size_t size, struct heap_span *wanted);

/* Faults pages in. That changes no contents, so it is safe while they are in use. */
void heap_populate(struct heap_span span);
