#include "reports/record/bank_reader.h"

#include <errno.h>
#include <unistd.h>

bool bank_read(const struct bank_reader *reader, void *to, size_t size, uint64_t offset) {
    return pread(reader->fd, to, size, (off_t)(RECORD_BANK_OFFSET(reader->bank) + offset)) ==
           (ssize_t)size;
}

size_t bank_next_with_data(const struct bank_reader *reader, uint64_t offset, size_t entry_size,
                           size_t first) {
    uint64_t start = RECORD_BANK_OFFSET(reader->bank) + offset;
    off_t data = lseek(reader->fd, (off_t)(start + first * entry_size), SEEK_DATA);
    if (data < 0)
        return errno == ENXIO ? UINT32_MAX : first;
    return (data - start) / entry_size;
}

bool bank_read_array(struct bank_reader *reader, uint64_t offset, size_t entry_size, size_t count,
                     void (*add)(void *context, size_t first, size_t count, const void *entries),
                     void *context) {
    size_t most = BANK_CHUNK_SIZE / entry_size;
    for (size_t first = 0; first < count;) {
        first = bank_next_with_data(reader, offset, entry_size, first);
        if (first >= count)
            break;
        size_t taken = count - first < most ? count - first : most;
        if (!bank_read(reader, reader->chunk, taken * entry_size, offset + first * entry_size))
            return false;
        add(context, first, taken, reader->chunk);
        first += taken;
    }
    return true;
}
