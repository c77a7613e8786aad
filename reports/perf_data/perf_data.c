/* The first pass over perf.data, which checks and orders the records. replay.c is the second
 * pass. */
#include "reports/perf_data/perf_data.h"

#include "reports/perf_data/reader.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#include <zstd.h>

static struct cursor section(const struct reader *reader, struct perf_section section) {
    if (section.offset > reader->size || section.size > reader->size - section.offset)
        return (struct cursor){.overrun = true};
    return (struct cursor){reader->bytes + section.offset, section.size, false};
}

static bool read_events(struct reader *reader, const struct perf_file_header *header) {
    struct cursor table = section(reader, header->attributes);
    if (header->attribute_size < PERF_ATTR_SIZE_VER0 + sizeof(struct perf_section))
        return false;
    while (table.left) {
        size_t size = header->attribute_size - sizeof(struct perf_section);
        const unsigned char *attr = skip(&table, 1, size);
        struct perf_section place;
        take(&table, &place, sizeof place);
        struct cursor ids = section(reader, place);
        if (table.overrun || ids.overrun)
            return false;
        perf_add_event(reader, (struct cursor){attr, size, false}, ids);
    }
    return reader->events.count > 0;
}

static bool read_features(struct reader *reader, const struct perf_file_header *header) {
    uint64_t end = header->data.offset + header->data.size;
    struct cursor table = section(reader, (struct perf_section){end, reader->size - end});
    for (uint64_t bits = header->features[0]; bits; bits &= bits - 1) {
        struct perf_section place;
        take(&table, &place, sizeof place);
        if (table.overrun ||
            !perf_read_feature(reader, __builtin_ctzll(bits), section(reader, place)))
            return false;
    }
    return true;
}

/* Returns the smallest valid size of a record's body, for the types that the second pass
 * replays. */
static size_t body_size(uint32_t type) {
    return type == PERF_RECORD_MMAP    ? 40
           : type == PERF_RECORD_MMAP2 ? 72
           : type == PERF_RECORD_COMM  ? 16
           : type == PERF_RECORD_FORK  ? 24
                                       : 0;
}

/* Records other than samples may end in some of a sample's fields. */
static uint64_t trailing_time(const struct reader *reader, struct cursor body, uint64_t otherwise) {
    if (!reader->events.count)
        return otherwise;
    const struct perf_event_attr *attr = &reader->events.items[0].attr;
    uint64_t tail = PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU |
                    PERF_SAMPLE_IDENTIFIER;
    size_t size = 8 * __builtin_popcountll(attr->sample_type & tail);
    if (!attr->sample_id_all || !(attr->sample_type & PERF_SAMPLE_TIME) || size > body.left)
        return otherwise;
    skip(&body, 1, body.left - size);
    return take64(&body);
}

static int compare_entries(const void *left, const void *right) {
    const struct entry *a = left, *b = right;
    return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->offset, b->offset);
}

struct indexing {
    struct reader *reader;
    uint64_t time; /* of the last record */
    bool is_unordered;
    ZSTD_DStream *inflater;
    size_t indexed; /* how many of the inflated bytes */
};

/* Returns false if the record is damaged. */
static bool index_record(struct indexing *indexing, size_t offset,
                         const struct perf_event_header *header, struct cursor body) {
    struct reader *reader = indexing->reader;
    struct raw_sample raw;
    bool is_sample = header->type == PERF_RECORD_SAMPLE;
    if (body.overrun || body.left < body_size(header->type) ||
        (is_sample && !perf_sample_parse(reader, body, &raw)))
        return false;
    if (!is_sample && !body_size(header->type))
        return perf_read_description(reader, header, body);
    uint64_t time = is_sample ? raw.sample.time : trailing_time(reader, body, indexing->time);
    indexing->is_unordered |= time < indexing->time;
    indexing->time = time;
    ARRAY_PUSH(&reader->entries, (struct entry){time, offset});
    return true;
}

/* Indexes the inflated records that are whole by now. */
static bool index_inflated(struct indexing *indexing) {
    const struct reader *reader = indexing->reader;
    for (;;) {
        size_t offset = reader->size + indexing->indexed;
        struct cursor rest = records_from(reader, offset);
        size_t available = rest.left;
        struct perf_event_header header;
        struct cursor body = take_record(&rest, &header);
        if (available < sizeof header || available < header.size)
            return true;
        if (!index_record(indexing, offset, &header, body))
            return false;
        indexing->indexed += header.size;
    }
}

/* All compressed records are pieces of one zstd stream, and a record in that stream may start in
 * one piece and end in another. */
static bool inflate_record(struct indexing *indexing, uint32_t type, struct cursor body) {
    struct reader *reader = indexing->reader;
    size_t size = type == PERF_FILE_COMPRESSED_ALIGNED ? take64(&body) : body.left;
    ZSTD_inBuffer in = {skip(&body, size, 1), size, 0};
    if (body.overrun)
        return false;
    if (!indexing->inflater && !(indexing->inflater = ZSTD_createDStream()))
        memory_exhausted();
    for (bool is_full = false; in.pos < in.size || is_full;) {
        ARRAY_RESERVE(&reader->inflated, ZSTD_BLOCKSIZE_MAX);
        ZSTD_outBuffer out = {reader->inflated.items + reader->inflated.count, ZSTD_BLOCKSIZE_MAX,
                              0};
        if (ZSTD_isError(ZSTD_decompressStream(indexing->inflater, &out, &in)))
            return false;
        reader->inflated.count += out.pos;
        is_full = out.pos == out.size;
        if (!index_inflated(indexing))
            return false;
    }
    return true;
}

static char *index_each_record(struct indexing *indexing, struct cursor records) {
    while (records.left) {
        size_t offset = (size_t)(records.at - indexing->reader->bytes);
        struct perf_event_header header;
        struct cursor body = take_record(&records, &header);
        if (header.type == PERF_FILE_TRACE)
            return memory_copy_string("hardware traces are not supported");
        if (header.type == PERF_FILE_TRACEPOINTS)
            skip(&records, take32(&body), 1);
        if (records.overrun)
            return memory_format("truncated or damaged record at byte %zu", offset);
        bool is_compressed =
            header.type == PERF_FILE_COMPRESSED || header.type == PERF_FILE_COMPRESSED_ALIGNED;
        if (is_compressed ? !inflate_record(indexing, header.type, body)
                          : !index_record(indexing, offset, &header, body))
            return memory_format("damaged record at byte %zu", offset);
    }
    return NULL;
}

static char *index_records(struct reader *reader, struct cursor records) {
    struct indexing indexing = {.reader = reader};
    char *error = index_each_record(&indexing, records);
    ZSTD_freeDStream(indexing.inflater);
    if (error)
        return error;
    if (!reader->events.count)
        return memory_copy_string("the recording ends before its list of events");
    if (indexing.indexed < reader->inflated.count)
        remarks_add(&reader->data.warnings,
                    memory_copy_string("the compressed data ends inside a record, so the last "
                                       "samples are missing"));
    if (indexing.is_unordered && reader->events.items[0].attr.sample_id_all)
        ARRAY_SORT(&reader->entries, compare_entries);
    reader->data.events = reader->events.items;
    reader->data.event_count = reader->events.count;
    return NULL;
}

static char *read_file(struct reader *reader) {
    struct cursor file = {reader->bytes, reader->size, false}, piped = file;
    struct perf_file_header header;
    if (!perf_data_recognise(reader->bytes, reader->size))
        return memory_copy_string("not a perf.data file");
    skip(&piped, 1, sizeof header.magic);
    if (take64(&piped) == offsetof(struct perf_file_header, attribute_size))
        return index_records(reader, piped); /* a pipe's header ends with its own size */
    take(&file, &header, sizeof header);
    struct cursor records = section(reader, header.data);
    if (file.overrun || records.overrun)
        return memory_format("truncated at byte %zu", reader->size);
    if (header.features[0] >> PERF_FEATURE_DIRECTORY & 1)
        return memory_copy_string("its samples are in other files: record without --threads");
    if (header.data.size == 0)
        return memory_copy_string("the recording was never finished");
    if (!read_events(reader, &header))
        return memory_copy_string("damaged list of events");
    if (!read_features(reader, &header))
        return memory_format("truncated or damaged after byte %" PRIu64,
                             header.data.offset + header.data.size);
    return index_records(reader, records);
}

bool perf_data_recognise(const void *bytes, size_t size) {
    return size >= strlen(PERF_FILE_MAGIC) &&
           !memcmp(bytes, PERF_FILE_MAGIC, strlen(PERF_FILE_MAGIC));
}

struct perf_data *perf_data_parse(const void *bytes, size_t size, char **error) {
    struct reader *reader = memory_allocate(1, sizeof *reader);
    *reader = (struct reader){.data = {.command = "", .cpu = ""}, .bytes = bytes, .size = size};
    *error = read_file(reader);
    if (!*error)
        return &reader->data;
    perf_data_close(&reader->data);
    return NULL;
}

struct perf_data *perf_data_read(int fd, char **error) {
    ARRAY(char) bytes = {0};
    ssize_t got = 1;
    /* Other input may be endless, so the reading stops as soon as the first bytes rule it out. */
    while (got > 0 && (bytes.count < strlen(PERF_FILE_MAGIC) ||
                       perf_data_recognise(bytes.items, bytes.count))) {
        ARRAY_RESERVE(&bytes, 1 << 16);
        got = read(fd, bytes.items + bytes.count, bytes.capacity - bytes.count);
        bytes.count += MAX(got, 0);
    }
    *error = got < 0 ? memory_copy_string(strerror(errno)) : NULL;
    close(fd);
    struct perf_data *data = got < 0 ? NULL : perf_data_parse(bytes.items, bytes.count, error);
    if (data)
        ((struct reader *)data)->owned = bytes.items;
    else
        ARRAY_FREE(&bytes);
    return data;
}

void perf_data_close(struct perf_data *data) {
    struct reader *reader = (struct reader *)data;
    if (!reader)
        return;
    ARRAY_FREE(&reader->events);
    ARRAY_FREE(&reader->entries);
    ARRAY_FREE(&reader->inflated);
    remarks_free(&reader->data.warnings);
    ARRAY_FREE(&reader->build_ids);
    map_free(&reader->event_by_id);
    map_free(&reader->build_id_by_path);
    string_pool_free(&reader->strings);
    free(reader->owned);
    free(reader);
}
