/* The state and helpers that the two passes over perf.data share: perf_data.c checks and orders the
 * records, and replay.c hands out the samples. */
#pragma once

#include "reports/base/map.h"
#include "reports/base/string_pool.h"
#include "reports/perf_data/perf_data.h"
#include "reports/perf_data/perf_format.h"

#include <string.h>

/* Reads past the end yield zeros and set `overrun`, so a parser checks once, when it is done. */
struct cursor {
    const unsigned char *at;
    size_t left;
    bool overrun;
};

struct entry {
    uint64_t time;
    size_t offset; /* in the file; those from its size on continue in the inflated records */
};

struct reader {
    struct perf_data data; /* first, so that the two convert */
    const unsigned char *bytes;
    size_t size;
    void *owned;
    ARRAY(unsigned char) inflated; /* the records that were compressed */
    ARRAY(struct perf_event) events;
    struct map event_by_id;
    ARRAY(struct entry) entries;
    struct string_pool strings;
    struct map build_id_by_path; /* to an index into build_ids */
    ARRAY(struct perf_mapping) build_ids;
};

static inline const unsigned char *skip(struct cursor *cursor, uint64_t count, size_t size) {
    if (cursor->overrun || !cursor->at || (size && count > cursor->left / size)) {
        *cursor = (struct cursor){.overrun = true};
        return NULL;
    }
    const unsigned char *start = cursor->at;
    cursor->at += count * size;
    cursor->left -= count * size;
    return start;
}

static inline void take(struct cursor *cursor, void *into, size_t size) {
    const unsigned char *from = skip(cursor, 1, size);
    if (from)
        memcpy(into, from, size);
    else
        memset(into, 0, size);
}

static inline uint64_t take64(struct cursor *cursor) {
    uint64_t value;
    take(cursor, &value, sizeof value);
    return value;
}

static inline uint32_t take32(struct cursor *cursor) {
    uint32_t value;
    take(cursor, &value, sizeof value);
    return value;
}

static inline uint32_t take_text(struct cursor *cursor, size_t size, struct string_pool *strings) {
    const char *text = (const char *)skip(cursor, 1, size);
    return text ? string_pool_add_bytes(strings, text, size) : 0;
}

static inline const char *take_string(struct cursor *cursor, struct string_pool *strings) {
    uint32_t size = take32(cursor);
    return string_pool_text(strings, take_text(cursor, size, strings));
}

/* Splits the next record into its header and its body. */
static inline struct cursor take_record(struct cursor *cursor, struct perf_event_header *header) {
    take(cursor, header, sizeof *header);
    size_t size = (size_t)header->size - sizeof *header; /* wraps, and so overruns, if too small */
    const unsigned char *body = skip(cursor, 1, size);
    return (struct cursor){body, body ? size : 0, !body};
}

static inline struct cursor records_from(const struct reader *reader, size_t offset) {
    if (offset < reader->size)
        return (struct cursor){reader->bytes + offset, reader->size - offset, false};
    offset -= reader->size;
    return (struct cursor){reader->inflated.items + offset, reader->inflated.count - offset, false};
}

/* These are in features.c. Those that can meet damage return false for it. */
void perf_add_event(struct reader *reader, struct cursor attr, struct cursor ids);
bool perf_read_feature(struct reader *reader, uint64_t kind, struct cursor feature);
/* Takes any record, and ignores those that do not describe the recording. */
bool perf_read_description(struct reader *reader, const struct perf_event_header *header,
                           struct cursor body);

struct raw_sample {
    struct perf_sample sample;
    uint64_t address;
    struct cursor chain;
    struct cursor counts;           /* a value and an ID for each event that was read */
    size_t count_size, id_offset;   /* of one of those, which may have further fields */
    struct cursor registers, stack; /* of the program, as copied for unwinding */
};

/* Parses a sample's fields. Returns false if the sample is damaged. */
bool perf_sample_parse(const struct reader *reader, struct cursor body, struct raw_sample *raw);
