/* Adds up the calls in a record's banks, and closes those that are open; see bank_sums.h. */
#include "reports/base/check.h"
#include "reports/record/bank_reader.h"
#include "reports/record/bank_sums.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static void add_arcs(void *context, size_t first, size_t count, const void *entries) {
    static const uint64_t nothing[PACKED_WORDS];
    struct arc_sum *sums = (struct arc_sum *)context + first;
    const struct bank_arc *arcs = entries;
    for (size_t i = 0; i < count; i++) {
        if (!(arcs[i].count | arcs[i].packed[0] | arcs[i].packed[1])) /* as most are, in a thread */
            continue;
        sums[i].count += arcs[i].count;
        add_packed(sums[i].costs, arcs[i].packed, nothing);
    }
}

static void add_costs(uint64_t *restrict sums, const uint64_t *restrict costs) {
    for (unsigned event = 0; event < PROFILE_EVENT_COUNT; event++)
        sums[event] += costs[event];
}

static struct arc_sum *extra_for(struct bank_sums *sums, uint32_t arc) {
    if (!sums->extra_of[arc]) {
        ARRAY_PUSH(&sums->extras, (struct arc_sum){0});
        sums->extra_of[arc] = (uint32_t)sums->extras.count;
    }
    return &sums->extras.items[sums->extra_of[arc] - 1];
}

static void add_wide_arcs(void *context, size_t first, size_t count, const void *entries) {
    struct bank_sums *sums = context;
    (void)first;
    for (const struct bank_wide_arc *wide = entries; count--; wide++)
        if (wide->arc < sums->header.arc_count)
            add_costs(extra_for(sums, (uint32_t)wide->arc)->costs, wide->costs);
}

static void close_call(const struct bank_sums *sums, const struct bank_reader *reader,
                       const struct bank_head *head, struct bank_frame frame, uint64_t *costs) {
    uint64_t entry[PROFILE_EVENT_COUNT];
    if (frame.marks & FRAME_OUTERMOST) {
        if (!bank_read(reader, entry, sizeof entry,
                       offsetof(struct record_bank, entry_totals) +
                           function_index(&frame) * sizeof entry))
            return;
    } else {
        if (sums->model == MODEL_COUNT || sums->model == MODEL_FAST) /* they may not be there */
            frame.totals[2] = frame.totals[3] = 0;
        memcpy(entry, head->totals, sizeof entry);
        add_packed(entry, frame.totals, head->epoch_start);
    }
    const uint64_t *reached = sums->reached[reader->bank - sums->first_bank];
    for (unsigned event = 0; event < PROFILE_EVENT_COUNT; event++)
        if (reached[event] > entry[event])
            costs[event] += reached[event] - entry[event];
}

static void close_open_calls(struct bank_sums *sums, struct bank_reader *reader,
                             const struct bank_head *head) {
    enum {
        CAPACITY = RECORD_MAX_FRAMES + FRAME_HEADROOM,
        BATCH = BANK_CHUNK_SIZE / sizeof(struct bank_frame)
    };
    const struct record_header *header = &sums->header;
    uint64_t depth = (head->base - head->top) / sizeof(struct bank_frame);
    if (!depth || depth > CAPACITY)
        return;
    bool *is_open = memory_allocate(header->function_count, sizeof *is_open);
    const struct bank_frame *frames = (const struct bank_frame *)reader->chunk;
    for (uint64_t done = 0, taken; done < depth; done += taken) {
        taken = depth - done < BATCH ? depth - done : BATCH;
        if (!bank_read(reader, reader->chunk, taken * sizeof *frames,
                       offsetof(struct record_bank, frames) +
                           (CAPACITY - done - taken) * sizeof *frames))
            break;
        for (const struct bank_frame *frame = frames + taken; frame-- > frames;) {
            if (arc_index(frame) >= header->arc_count ||
                function_index(frame) >= header->function_count)
                continue;
            struct arc_sum *sum = extra_for(sums, arc_index(frame));
            sum->count++;
            if (!is_open[function_index(frame)])
                close_call(sums, reader, head, *frame, sum->costs);
            is_open[function_index(frame)] = true;
        }
    }
    free(is_open);
}

/* Open calls are read after the others, so one that returns meanwhile is not counted twice. */
static bool read_extras(struct bank_sums *sums, struct bank_reader *reader) {
    struct bank_head head;
    if (!bank_read(reader, &head, sizeof head, 0) ||
        !bank_read_array(reader, offsetof(struct record_bank, wide_arcs),
                         sizeof(struct bank_wide_arc), MIN(head.wide_arc_count, RECORD_MAX_ARCS),
                         add_wide_arcs, sums) ||
        !bank_read(reader, &head, sizeof head, 0))
        return false;
    close_open_calls(sums, reader, &head);
    return true;
}

static void add_extras(struct bank_sums *sums, uint32_t first, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        if (!sums->extra_of[first + i])
            continue;
        const struct arc_sum *extra = extra_for(sums, first + i);
        sums->arcs[i].count += extra->count;
        add_costs(sums->arcs[i].costs, extra->costs);
    }
}

/* The calls that began and ended within a route. */
static void add_inlined_calls(struct bank_sums *sums, uint32_t first, uint32_t count) {
    static const uint64_t nothing[PACKED_WORDS];
    for (uint32_t i = 1; i < sums->header.route_count; i++) {
        struct record_route route = RECORD_COPY(sums->record->routes[i]);
        if (!sums->passes[i] || route.block)
            continue;
        if (route.arc >= sums->header.arc_count)
            record_file_mark_damaged(sums->file);
        if (route.arc - first >= count)
            continue;
        uint64_t costs[PROFILE_EVENT_COUNT] = {0};
        add_packed(costs, (uint64_t[PACKED_WORDS]){route.first_cost, (uint16_t)route.second_cost},
                   nothing);
        struct arc_sum *sum = &sums->arcs[route.arc - first];
        sum->count += sums->passes[i];
        for (unsigned event = 0; event < PROFILE_EVENT_COUNT; event++)
            sum->costs[event] += sums->passes[i] * costs[event];
    }
}

int bank_sums_read_arcs(struct bank_sums *sums, uint32_t first, uint32_t count) {
    CHECK(sums->reached && (first ? sums->arcs && sums->file->is_final : !sums->arcs));
    sums->arcs = first ? memset(sums->arcs, 0, count * sizeof *sums->arcs)
                       : memory_allocate(count, sizeof *sums->arcs);
    if (!first) {
        sums->extra_of = memory_allocate(sums->header.arc_count, sizeof *sums->extra_of);
        ARRAY_EACH (const struct open_wait, wait, &sums->open_waits)
            add_costs(extra_for(sums, wait->arc)->costs, wait->costs);
    }
    struct bank_reader *reader = memory_resize(NULL, 1, sizeof *reader);
    reader->fd = sums->fd;
    size_t size = sizeof(struct bank_arc);
    bool is_read = true;
    for (reader->bank = sums->first_bank; is_read && reader->bank < sums->end_bank; reader->bank++)
        is_read = bank_read_array(reader, offsetof(struct record_bank, arcs) + first * size, size,
                                  count, add_arcs, sums->arcs) &&
                  (first || read_extras(sums, reader));
    add_extras(sums, first, count);
    add_inlined_calls(sums, first, count);
    free(reader);
    return is_read ? 0 : -EIO;
}
