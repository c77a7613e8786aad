/* Replays the records, keeping each process's mappings up to date between its samples. */
#include "reports/base/text.h"
#include "reports/jitdump_format.h"
#include "reports/perf_data/perf_jit.h"
#include "reports/perf_data/reader.h"

#include <fnmatch.h>
#include <sys/param.h>

/* A process's mappings are a list, newest first, whose tail it shares with its parent. */
struct link {
    struct perf_mapping mapping;
    uint32_t older;
    const char *jitdump; /* the newest in the list from here on. A JIT maps it to be noticed. */
};

struct replay {
    struct reader *reader;
    ARRAY(struct link *) links;
    struct map newest_link; /* by pid */
    struct map link_at;     /* by newest link and page: saves walking the list */
    struct map jit_link_at; /* by newest link and address, since functions share their pages */
    struct map names;       /* by tid */
    ARRAY(struct perf_frame) frames;
};

static void replay_mapping(struct replay *replay, const struct perf_event_header *header,
                           struct cursor body) {
    struct reader *reader = replay->reader;
    struct link *link = memory_allocate(1, sizeof *link);
    struct perf_mapping *mapping = &link->mapping;
    uint32_t pid = (uint32_t)take64(&body);
    mapping->start = take64(&body);
    mapping->end = mapping->start + take64(&body);
    mapping->file_offset = take64(&body);
    mapping->executable = !(header->misc & PERF_RECORD_MISC_MMAP_DATA);
    if (header->type == PERF_RECORD_MMAP2) {
        uint8_t size = (uint8_t)take32(&body);
        take(&body, mapping->build_id, sizeof mapping->build_id);
        if (header->misc & PERF_RECORD_MISC_MMAP_BUILD_ID)
            mapping->build_id_size = MIN(size, PERF_MAX_BUILD_ID);
        take64(&body);
    }
    uint32_t path = take_text(&body, body.left, &reader->strings);
    mapping->path = string_pool_text(&reader->strings, path);
    if (is_python_address(mapping->start - PERF_PYTHON_DISTANCE) ||
        perf_jit_function(mapping->path)) {
        mapping->start -= PERF_PYTHON_DISTANCE;
        mapping->end -= PERF_PYTHON_DISTANCE;
    }
    uint32_t known = map_get(&reader->build_id_by_path, path, 0);
    if (!mapping->build_id_size && known != MAP_ABSENT) {
        mapping->build_id_size = reader->build_ids.items[known].build_id_size;
        memcpy(mapping->build_id, reader->build_ids.items[known].build_id, PERF_MAX_BUILD_ID);
    }
    link->older = map_get(&replay->newest_link, pid, 0);
    if (!fnmatch(JITDUMP_PREFIX "*" JITDUMP_SUFFIX, text_base_name(mapping->path), 0))
        link->jitdump = mapping->path;
    else if (link->older < replay->links.count)
        link->jitdump = replay->links.items[link->older]->jitdump;
    map_set(&replay->newest_link, pid, 0, (uint32_t)replay->links.count);
    ARRAY_PUSH(&replay->links, link);
}

static void copy_entry(struct map *map, uint32_t from, uint32_t to) {
    uint32_t value = map_get(map, from, 0);
    if (value != MAP_ABSENT)
        map_set(map, to, 0, value);
}

static void replay_fork(struct replay *replay, struct cursor body) {
    uint32_t pid = take32(&body), parent_pid = take32(&body);
    uint32_t tid = take32(&body), parent_tid = take32(&body);
    copy_entry(&replay->newest_link, parent_pid, pid);
    copy_entry(&replay->names, parent_tid, tid);
}

static void replay_name(struct replay *replay, struct cursor body) {
    take32(&body);
    uint32_t tid = take32(&body);
    map_set(&replay->names, tid, 0, take_text(&body, body.left, &replay->reader->strings));
}

static const char *name_of(const struct replay *replay, int32_t tid) {
    uint32_t name = map_get(&replay->names, (uint32_t)tid, 0);
    return string_pool_text(&replay->reader->strings, name == MAP_ABSENT ? 0 : name);
}

static bool covers(const struct replay *replay, uint32_t link, uint64_t address) {
    const struct perf_mapping *mapping = &replay->links.items[link]->mapping;
    return address >= mapping->start && address < mapping->end;
}

static struct perf_frame locate(struct replay *replay, int32_t pid, uint64_t address) {
    /* The kernel's own mappings are listed under pid -1. */
    const uint32_t owners[] = {(uint32_t)pid, UINT32_MAX};
    for (int i = 0; i < 2 && address; i++) {
        uint32_t newest = map_get(&replay->newest_link, owners[i], 0);
        uint32_t link = map_get(&replay->link_at, newest, address >> 12);
        if (link == MAP_ABSENT)
            link = map_get(&replay->jit_link_at, newest, address);
        if (link >= replay->links.count || !covers(replay, link, address)) {
            for (link = newest; link < replay->links.count && !covers(replay, link, address);)
                link = replay->links.items[link]->older;
            if (link >= replay->links.count)
                continue;
            const struct perf_mapping *found = &replay->links.items[link]->mapping;
            if (found->end == PERF_JIT_END || perf_jit_function(found->path))
                map_set(&replay->jit_link_at, newest, address, link);
            else
                map_set(&replay->link_at, newest, address >> 12, link);
        }
        return (struct perf_frame){address, &replay->links.items[link]->mapping,
                                   replay->links.items[newest]->jitdump};
    }
    return (struct perf_frame){.address = address};
}

static void resolve_sample(struct replay *replay, struct raw_sample *raw) {
    struct perf_sample *sample = &raw->sample;
    replay->frames.count = 0;
    ARRAY_PUSH(&replay->frames, locate(replay, sample->pid, raw->address));
    for (bool is_leaf = true; raw->chain.left;) {
        uint64_t address = take64(&raw->chain);
        if (address >= (uint64_t)PERF_CONTEXT_MAX)
            continue;
        /* A return address may lie in the next function. simprof records an address in the call
         * instead, and the byte before that is in the call too. */
        if (!is_leaf)
            ARRAY_PUSH(&replay->frames, locate(replay, sample->pid, address - 1));
        is_leaf = false;
    }
    sample->frames = replay->frames.items;
    sample->frame_count = replay->frames.count;
    sample->data = locate(replay, sample->pid, sample->data.address);
    sample->thread_name = name_of(replay, sample->tid);
    sample->process_name = name_of(replay, sample->pid);
}

void perf_data_each_sample(const struct perf_data *data,
                           bool (*visit)(void *context, const struct perf_sample *sample),
                           void *context) {
    struct reader *reader = (struct reader *)data;
    struct replay replay = {.reader = reader};
    ARRAY_EACH (struct entry, entry, &reader->entries) {
        struct cursor rest = {reader->bytes + entry->offset, reader->size - entry->offset, false};
        struct perf_event_header header;
        struct cursor body = take_record(&rest, &header);
        struct raw_sample raw;
        if (header.type == PERF_RECORD_FORK) {
            replay_fork(&replay, body);
        } else if (header.type == PERF_RECORD_COMM) {
            replay_name(&replay, body);
        } else if (header.type != PERF_RECORD_SAMPLE) {
            replay_mapping(&replay, &header, body);
        } else if (perf_sample_parse(reader, body, &raw)) {
            resolve_sample(&replay, &raw);
            if (!visit(context, &raw.sample))
                break;
        }
    }
    ARRAY_EACH (struct link *, link, &replay.links)
        free(*link);
    ARRAY_FREE(&replay.links);
    ARRAY_FREE(&replay.frames);
    map_free(&replay.newest_link);
    map_free(&replay.link_at);
    map_free(&replay.jit_link_at);
    map_free(&replay.names);
}
