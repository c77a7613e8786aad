/* Reads from a running process; see live_bank.h. The process goes on meanwhile, so every number is
 * copied and then checked. */
#include "reports/record/live_bank.h"

#include "reports/record/record_bank.h"

#include <string.h>
#include <unistd.h>

enum {
    RING_WORDS = RECORD_SAMPLE_RING_SIZE / sizeof(uint64_t),
    SAMPLE_WORDS = sizeof(struct record_sample) / sizeof(uint64_t),
};

static off_t offset_in(uint32_t bank, size_t offset) {
    return (off_t)(RECORD_BANK_OFFSET(bank) + offset);
}

size_t live_bank_stack(const struct record_file *file, uint32_t bank, struct tally_place *functions,
                       size_t room) {
    enum { CAPACITY = RECORD_MAX_FRAMES + FRAME_HEADROOM };
    uint64_t ends[2]; /* top and base */
    if (bank >= RECORD_MAX_BANKS ||
        pread(file->fd, ends, sizeof ends, offset_in(bank, 0)) != sizeof ends)
        return 0;
    size_t count = 0;
    struct bank_frame frame;
    for (uint64_t depth = (ends[1] - ends[0]) / sizeof frame;
         depth && depth <= CAPACITY && count < room; depth--) {
        size_t offset = offsetof(struct record_bank, frames) + (CAPACITY - depth) * sizeof frame;
        if (pread(file->fd, &frame, sizeof frame, offset_in(bank, offset)) != sizeof frame ||
            arc_index(&frame) >= RECORD_MAX_ARCS || function_index(&frame) >= RECORD_MAX_FUNCTIONS)
            break;
        struct record_function function =
            RECORD_COPY(file->record->functions[function_index(&frame)]);
        if (!function.is_folded)
            functions[count++] = (struct tally_place){function.module, function.address};
    }
    return count;
}

void live_bank_wake_all(const struct record_file *file) {
    uint64_t highest = UINT64_MAX;
    uint32_t count = record_published(&file->record->header.bank_count, RECORD_MAX_BANKS);
    for (uint32_t bank = 0; bank < count; bank++)
        if (pwrite(file->fd, &highest, sizeof highest,
                   offset_in(bank, offsetof(struct record_bank, guard))) < 0)
            return;
}

struct ring_reader ring_reader_start(const struct record_file *file) {
    const struct record_sampling *sampling = &file->record->sampling;
    return (struct ring_reader){file, __atomic_load_n(&sampling->head, __ATOMIC_ACQUIRE),
                                __atomic_load_n(&sampling->tail, __ATOMIC_RELAXED)};
}

static bool take_words(struct ring_reader *reader, void *into, size_t words) {
    uint64_t left = reader->head - reader->tail;
    if (left < words || left > RING_WORDS)
        return false;
    const uint64_t *ring = reader->file->record->sampling.ring;
    size_t offset = reader->tail % RING_WORDS;
    size_t first = words < RING_WORDS - offset ? words : RING_WORDS - offset;
    memcpy(into, ring + offset, first * sizeof *ring);
    memcpy((char *)into + first * sizeof *ring, ring, (words - first) * sizeof *ring);
    reader->tail += words;
    return true;
}

bool ring_reader_next(struct ring_reader *reader, struct record_sample *sample,
                      uint64_t chain[RECORD_SAMPLE_MAX_DEPTH]) {
    if (reader->tail != reader->head) {
        if (take_words(reader, sample, SAMPLE_WORDS) && sample->depth &&
            sample->depth <= RECORD_SAMPLE_MAX_DEPTH && take_words(reader, chain, sample->depth))
            return true;
        record_file_mark_damaged(reader->file);
    }
    __atomic_store_n(&reader->file->record->sampling.tail, reader->head, __ATOMIC_RELEASE);
    return false;
}
