/* The first pass over perf.data, which checks and orders the records. replay.c is the second
 * pass. */
#include "reports/perf_data/perf_data.h"

#include "reports/named_event.h"
#include "reports/perf_data/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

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
        while (ids.left)
            map_set(&reader->event_by_id, take64(&ids), 0, (uint32_t)reader->events.count);

        struct perf_event event = {0};
        memcpy(&event.attr, attr, MIN(size, sizeof event.attr));
        const struct named_event *named = named_event_by_code(event.attr.type, event.attr.config);
        char code[32];
        snprintf(code, sizeof code, "r%" PRIx64, (uint64_t)event.attr.config);
        uint32_t name = string_pool_add(&reader->strings, named ? named->name : code);
        event.name = string_pool_text(&reader->strings, name);
        ARRAY_PUSH(&reader->events, event);
    }
    return reader->events.count > 0;
}

static void read_event_names(struct reader *reader, struct cursor *feature) {
    uint32_t count = take32(feature), attribute_size = take32(feature);
    for (size_t i = 0; i < count && i < reader->events.count; i++) {
        skip(feature, 1, attribute_size);
        uint32_t id_count = take32(feature);
        const char *name = take_string(feature, &reader->strings);
        skip(feature, id_count, 8);
        if (*name)
            reader->events.items[i].name = name;
    }
}

static void read_command_line(struct reader *reader, struct cursor *feature) {
    ARRAY(char) line = {0};
    for (uint32_t count = take32(feature); count && !feature->overrun; count--) {
        if (line.count)
            ARRAY_PUSH(&line, ' ');
        for (const char *word = take_string(feature, &reader->strings); *word; word++)
            ARRAY_PUSH(&line, *word);
    }
    ARRAY_PUSH(&line, 0);
    uint32_t command = string_pool_add(&reader->strings, line.items);
    reader->data.command = string_pool_text(&reader->strings, command);
    ARRAY_FREE(&line);
}

static void read_build_ids(struct reader *reader, struct cursor *feature) {
    enum { HAS_SIZE = 1 << 15 };
    while (feature->left) {
        struct perf_event_header header;
        struct cursor body = take_record(feature, &header);
        struct perf_mapping identity = {0};
        take32(&body);
        take(&body, identity.build_id, sizeof identity.build_id);
        uint8_t size = (uint8_t)take32(&body);
        identity.build_id_size =
            header.misc & HAS_SIZE ? MIN(size, PERF_MAX_BUILD_ID) : PERF_MAX_BUILD_ID;
        map_set(&reader->build_id_by_path, take_text(&body, body.left, &reader->strings), 0,
                (uint32_t)reader->build_ids.count);
        ARRAY_PUSH(&reader->build_ids, identity);
    }
}

static bool read_features(struct reader *reader, const struct perf_file_header *header) {
    uint64_t end = header->data.offset + header->data.size;
    struct cursor table = section(reader, (struct perf_section){end, reader->size - end});
    for (uint64_t bits = header->features[0]; bits; bits &= bits - 1) {
        struct perf_section place;
        take(&table, &place, sizeof place);
        struct cursor feature = section(reader, place);
        int kind = __builtin_ctzll(bits);
        if (kind == PERF_FEATURE_EVENT_NAMES)
            read_event_names(reader, &feature);
        else if (kind == PERF_FEATURE_COMMAND_LINE)
            read_command_line(reader, &feature);
        else if (kind == PERF_FEATURE_CPU_DESCRIPTION)
            reader->data.cpu = take_string(&feature, &reader->strings);
        else if (kind == PERF_FEATURE_BUILD_ID)
            read_build_ids(reader, &feature);
        if (table.overrun || feature.overrun)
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

static char *index_records(struct reader *reader, struct cursor records) {
    uint64_t time = 0;
    bool ordered = true;
    while (records.left) {
        size_t offset = (size_t)(records.at - reader->bytes);
        struct perf_event_header header;
        struct cursor body = take_record(&records, &header);
        struct raw_sample raw;
        bool is_sample = header.type == PERF_RECORD_SAMPLE;
        if (body.overrun || body.left < body_size(header.type) ||
            (is_sample && !perf_sample_parse(reader, body, &raw)))
            return memory_format("damaged record at byte %zu", offset);
        if (header.type == PERF_FILE_COMPRESSED || header.type == PERF_FILE_COMPRESSED_ALIGNED)
            return memory_copy_string("compressed recordings are not supported: leave out -z");
        if (header.type == PERF_FILE_TRACE)
            return memory_copy_string("hardware traces are not supported");
        if (!is_sample && !body_size(header.type))
            continue;
        uint64_t next = is_sample ? raw.sample.time : trailing_time(reader, body, time);
        ordered = ordered && next >= time;
        time = next;
        ARRAY_PUSH(&reader->entries, (struct entry){time, offset});
    }
    if (!ordered && reader->events.items[0].attr.sample_id_all)
        ARRAY_SORT(&reader->entries, compare_entries);
    return NULL;
}

static char *read_file(struct reader *reader) {
    struct cursor file = {reader->bytes, reader->size, false};
    struct perf_file_header header;
    if (!perf_data_recognise(reader->bytes, reader->size))
        return memory_copy_string("not a perf.data file");
    take(&file, &header, sizeof header);
    if (header.size == offsetof(struct perf_file_header, attribute_size))
        return memory_copy_string("perf's pipe format is not supported: record to a file");
    struct cursor records = section(reader, header.data);
    if (file.overrun || records.overrun)
        return memory_format("truncated at byte %zu", reader->size);
    if (header.data.size == 0)
        return memory_copy_string("the recording was never finished");
    if (!read_events(reader, &header))
        return memory_copy_string("damaged list of events");
    if (!read_features(reader, &header))
        return memory_format("truncated or damaged after byte %" PRIu64,
                             header.data.offset + header.data.size);
    reader->data.events = reader->events.items;
    reader->data.event_count = reader->events.count;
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

struct perf_data *perf_data_open(const char *path, char **error) {
    ARRAY(char) bytes = {0};
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? -1 : 1;
    while (got > 0) {
        ARRAY_RESERVE(&bytes, 1 << 16);
        got = read(fd, bytes.items + bytes.count, bytes.capacity - bytes.count);
        bytes.count += MAX(got, 0);
    }
    *error = got < 0 ? memory_copy_string(strerror(errno)) : NULL;
    if (fd >= 0)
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
    ARRAY_FREE(&reader->build_ids);
    map_free(&reader->event_by_id);
    map_free(&reader->build_id_by_path);
    string_pool_free(&reader->strings);
    free(reader->owned);
    free(reader);
}
