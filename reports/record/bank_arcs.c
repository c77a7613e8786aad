/* Adds up the calls in a record's banks, and closes those that are open; see bank_sums.h. */
#include "reports/base/check.h"
#include "reports/base/map.h"
#include "reports/base/sort.h"
#include "reports/record/bank_reader.h"
#include "reports/record/bank_sums.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static void add_arcs(void *context, size_t first, size_t count, const void *entries) {
    static const uint64_t nothing[PACKED_WORDS];
    struct arc_sum *sums = (struct arc_sum *)context + first;
    const struct bank_arc *arcs = entries;
    for (size_t i = 0; i < count; i++) {
        sums[i].count += arcs[i].count;
        add_packed(sums[i].costs, arcs[i].packed, nothing);
    }
}

static void add_arc_costs(void *context, size_t first, size_t count, const void *entries) {
    struct arc_sum *restrict sums = (struct arc_sum *)context + first;
    const uint64_t *restrict costs = entries;
    for (size_t i = 0; i < count; i++)
        for (unsigned event = 0; event < PROFILE_EVENT_COUNT; event++)
            sums[i].costs[event] += *costs++;
}

/* The map leads from an arc to its index among the open ones. */
static struct arc_sum *open_arc(struct bank_sums *sums, struct map *places, uint32_t arc) {
    uint32_t index = map_intern(places, arc, 0, (uint32_t)sums->open_arcs.count);
    if (index == sums->open_arcs.count)
        ARRAY_PUSH(&sums->open_arcs, (struct open_arc){.arc = arc});
    return &sums->open_arcs.items[index].sum;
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
                             const struct bank_head *head, struct map *places) {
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
            struct arc_sum *sum = open_arc(sums, places, arc_index(frame));
            sum->count++;
            if (!is_open[function_index(frame)])
                close_call(sums, reader, head, *frame, sum->costs);
            is_open[function_index(frame)] = true;
        }
    }
    free(is_open);
}

static bool read_returned_calls(struct bank_sums *sums, struct bank_reader *reader, uint32_t first,
                                uint32_t count) {
    size_t size = sizeof(struct bank_arc), costs_size = sizeof sums->arcs->costs;
    return bank_read_array(reader, offsetof(struct record_bank, arcs) + first * size, size, count,
                           add_arcs, sums->arcs) &&
           bank_read_array(reader, offsetof(struct record_bank, arc_costs) + first * costs_size,
                           costs_size, count, add_arc_costs, sums->arcs);
}

static void add_open_arcs(struct bank_sums *sums, uint32_t first, uint32_t count) {
    for (size_t i = first ? ARRAY_RANK(&sums->open_arcs, first - 1) : 0;
         i < sums->open_arcs.count && sums->open_arcs.items[i].arc - first < count; i++) {
        const struct open_arc *open = &sums->open_arcs.items[i];
        sums->arcs[open->arc - first].count += open->sum.count;
        add_arc_costs(sums->arcs, open->arc - first, 1, open->sum.costs);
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

/* Open calls are read after the others, so one that returns meanwhile is not counted twice. */
int bank_sums_read_arcs(struct bank_sums *sums, uint32_t first, uint32_t count) {
    CHECK(sums->reached && (first ? sums->arcs && sums->file->is_final : !sums->arcs));
    sums->arcs = first ? memset(sums->arcs, 0, count * sizeof *sums->arcs)
                       : memory_allocate(count, sizeof *sums->arcs);
    struct bank_reader *reader = memory_resize(NULL, 1, sizeof *reader);
    reader->fd = sums->fd;
    struct map places = {0};
    bool is_read = true;
    for (reader->bank = sums->first_bank; is_read && reader->bank < sums->end_bank;
         reader->bank++) {
        struct bank_head head;
        is_read = read_returned_calls(sums, reader, first, count);
        if (is_read && !first && (is_read = bank_read(reader, &head, sizeof head, 0)))
            close_open_calls(sums, reader, &head, &places);
    }
    if (!first) {
        ARRAY_EACH (const struct open_wait, wait, &sums->open_waits)
            add_arc_costs(open_arc(sums, &places, wait->arc), 0, 1, wait->costs);
        ARRAY_SORT_BY_KEY(&sums->open_arcs);
    }
    add_open_arcs(sums, first, count);
    add_inlined_calls(sums, first, count);
    map_free(&places);
    free(reader);
    return is_read ? 0 : -EIO;
}
