/* Tunes malloc for a process that uses megabytes for a short time. There, the page fault on first
 * use can cost more than all the work that is then done in the page. */
#pragma once

#include <stddef.h>

/* Keeps freed memory for reuse by any thread. Call it before starting threads. */
void heap_favour_speed(void);

/* After heap_favour_speed, asks for huge pages for the next allocations, of about this size in all,
 * and has another core fault them in. Only one thread may be in it at a time. */
void heap_expect(size_t size);
