/* What a recording says about itself: its events, their names, the command line and build IDs.
 *
 * A file keeps these in sections that its header locates. perf cannot seek in a pipe, so there it
 * sends the same contents as records. */
#include "reports/named_event.h"
#include "reports/perf_data/reader.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

void perf_add_event(struct reader *reader, struct cursor attr, struct cursor ids) {
    while (ids.left)
        map_set(&reader->event_by_id, take64(&ids), 0, (uint32_t)reader->events.count);
    struct perf_event event = {0};
    take(&attr, &event.attr, MIN(attr.left, sizeof event.attr));
    const struct named_event *named = named_event_by_code(event.attr.type, event.attr.config);
    char code[32];
    snprintf(code, sizeof code, "r%" PRIx64, (uint64_t)event.attr.config);
    uint32_t name = string_pool_add(&reader->strings, named ? named->name : code);
    event.name = string_pool_text(&reader->strings, name);
    ARRAY_PUSH(&reader->events, event);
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

static void read_build_id(struct reader *reader, uint16_t misc, struct cursor body) {
    enum { HAS_SIZE = 1 << 15 };
    struct perf_mapping identity = {0};
    take32(&body);
    take(&body, identity.build_id, sizeof identity.build_id);
    uint8_t size = (uint8_t)take32(&body);
    identity.build_id_size = misc & HAS_SIZE ? MIN(size, PERF_MAX_BUILD_ID) : PERF_MAX_BUILD_ID;
    map_set(&reader->build_id_by_path, take_text(&body, body.left, &reader->strings), 0,
            (uint32_t)reader->build_ids.count);
    ARRAY_PUSH(&reader->build_ids, identity);
}

bool perf_read_feature(struct reader *reader, uint64_t kind, struct cursor feature) {
    if (!feature.left) /* a writer may announce a feature and then have nothing to say */
        return !feature.overrun;
    if (kind == PERF_FEATURE_EVENT_NAMES)
        read_event_names(reader, &feature);
    else if (kind == PERF_FEATURE_COMMAND_LINE)
        read_command_line(reader, &feature);
    else if (kind == PERF_FEATURE_CPU_DESCRIPTION)
        reader->data.cpu = take_string(&feature, &reader->strings);
    while (kind == PERF_FEATURE_BUILD_ID && feature.left) {
        struct perf_event_header header;
        struct cursor body = take_record(&feature, &header);
        read_build_id(reader, header.misc, body);
    }
    return !feature.overrun;
}

static bool read_attribute_record(struct reader *reader, struct cursor body) {
    struct cursor start = body;
    take32(&start);
    uint32_t size = take32(&start);
    struct cursor attr = {skip(&body, 1, size), size, false};
    if (body.overrun || size < PERF_ATTR_SIZE_VER0)
        return false;
    perf_add_event(reader, attr, body);
    return true;
}

static bool read_event_update(struct reader *reader, struct cursor body) {
    enum { UPDATE_NAME = 2 };
    uint64_t kind = take64(&body);
    uint32_t event = map_get(&reader->event_by_id, take64(&body), 0);
    uint32_t name = kind == UPDATE_NAME ? take_text(&body, body.left, &reader->strings) : 0;
    if (name && event != MAP_ABSENT)
        reader->events.items[event].name = string_pool_text(&reader->strings, name);
    return !body.overrun;
}

bool perf_read_description(struct reader *reader, const struct perf_event_header *header,
                           struct cursor body) {
    if (header->type == PERF_FILE_ATTRIBUTE)
        return read_attribute_record(reader, body);
    if (header->type == PERF_FILE_EVENT_UPDATE)
        return read_event_update(reader, body);
    if (header->type == PERF_FILE_BUILD_ID)
        read_build_id(reader, header->misc, body);
    if (header->type != PERF_FILE_FEATURE)
        return true;
    uint64_t kind = take64(&body);
    return perf_read_feature(reader, kind, body);
}
