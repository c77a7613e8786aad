/* Reads one counter bank with pread, and only where the file has data, so holes stay holes.
 * Offsets are those of struct record_bank. */
#pragma once

#include "reports/record/record_bank.h"

#include <stddef.h>

enum { BANK_CHUNK_SIZE = 1 << 16 };

struct bank_reader {
    int fd;
    uint32_t bank;
    uint64_t chunk[BANK_CHUNK_SIZE / sizeof(uint64_t)];
};

/* The start of struct record_bank. */
struct bank_head {
    uint64_t top, base, guard;
    uint64_t totals[RUNNING_EVENT_COUNT], epoch_start[PACKED_WORDS], wide_arc_count;
};
_Static_assert(offsetof(struct bank_head, wide_arc_count) ==
                   offsetof(struct record_bank, wide_arc_count),
               "head");

bool bank_read(const struct bank_reader *reader, void *to, size_t size, uint64_t offset);

/* The first entry of an array, from this one on, that is not in a hole; or more than any. */
size_t bank_next_with_data(const struct bank_reader *reader, uint64_t offset, size_t entry_size,
                           size_t first);

/* Passes the entries of an array to a function, a chunk at a time, skipping holes. */
bool bank_read_array(struct bank_reader *reader, uint64_t offset, size_t entry_size, size_t count,
                     void (*add)(void *context, size_t first, size_t count, const void *entries),
                     void *context);
