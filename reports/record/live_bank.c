/* The thread goes on meanwhile, so every number that is read is checked. */
#include "reports/record/live_bank.h"

#include "reports/record/record_bank.h"

#include <unistd.h>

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
        struct record_function function = file->record->functions[function_index(&frame)];
        if (!function.is_folded)
            functions[count++] = (struct tally_place){function.module, function.address};
    }
    return count;
}

void live_bank_wake_all(const struct record_file *file) {
    uint64_t highest = UINT64_MAX;
    for (uint32_t bank = 0; bank < file->record->header.bank_count && bank < RECORD_MAX_BANKS;
         bank++)
        if (pwrite(file->fd, &highest, sizeof highest,
                   offset_in(bank, offsetof(struct record_bank, guard))) < 0)
            return;
}
