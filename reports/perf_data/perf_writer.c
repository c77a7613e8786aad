/* The features must follow the data, so each flush writes over them, writes them again further on,
 * and then corrects the header. */
#include "reports/perf_data/perf_writer.h"

#include "reports/perf_data/perf_format.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

static void put_string(struct perf_bytes *bytes, const char *text) {
    static const char zeros[64];
    size_t size = strlen(text), padding = sizeof zeros - size % sizeof zeros;
    perf_put32(bytes, (uint32_t)(size + padding));
    perf_put(bytes, text, size);
    perf_put(bytes, zeros, padding);
}

/* Marks everything that was appended since the previous feature as this feature's data. Features
 * must be ended in rising order. */
static void end_feature(struct perf_writer *writer, enum perf_feature feature) {
    uint64_t size = writer->features.count;
    for (unsigned earlier = 0; earlier < feature; earlier++)
        size -= writer->feature_sizes[earlier];
    writer->feature_sizes[feature] = size;
}

static void string_feature(struct perf_writer *writer, enum perf_feature feature,
                           const char *text) {
    put_string(&writer->features, text);
    end_feature(writer, feature);
}

/* perf's `data convert` and `c2c` need all of these. */
static void describe_run(struct perf_writer *writer, const struct perf_event *events,
                         size_t event_count, const char *const *command_line, const char *cpu) {
    struct perf_bytes *bytes = &writer->features;
    struct utsname host = {0};
    uname(&host);
    string_feature(writer, PERF_FEATURE_HOST_NAME, host.nodename);
    string_feature(writer, PERF_FEATURE_OS_RELEASE, host.release);
    string_feature(writer, PERF_FEATURE_VERSION, "simprof");
    string_feature(writer, PERF_FEATURE_ARCHITECTURE, host.machine);

    uint32_t cpu_count = (uint32_t)sysconf(_SC_NPROCESSORS_CONF);
    perf_put32(bytes, cpu_count);
    perf_put32(bytes, (uint32_t)sysconf(_SC_NPROCESSORS_ONLN));
    end_feature(writer, PERF_FEATURE_CPU_COUNT);
    string_feature(writer, PERF_FEATURE_CPU_DESCRIPTION, cpu);

    uint32_t words = 0;
    while (command_line[words])
        words++;
    perf_put32(bytes, words);
    for (uint32_t i = 0; i < words; i++)
        put_string(bytes, command_line[i]);
    end_feature(writer, PERF_FEATURE_COMMAND_LINE);

    perf_put32(bytes, (uint32_t)event_count);
    perf_put32(bytes, sizeof events->attr);
    for (size_t i = 0; i < event_count; i++) {
        perf_put(bytes, &events[i].attr, sizeof events->attr);
        perf_put32(bytes, 1);
        put_string(bytes, events[i].name);
        perf_put64(bytes, perf_writer_id(i));
    }
    end_feature(writer, PERF_FEATURE_EVENT_NAMES);

    /* The simulated machine has one node. */
    char cpus[32];
    snprintf(cpus, sizeof cpus, "0-%u", cpu_count - 1);
    uint64_t page_kib = (uint64_t)sysconf(_SC_PAGESIZE) / 1024;
    perf_put32(bytes, 1);
    perf_put32(bytes, 0);
    perf_put64(bytes, (uint64_t)sysconf(_SC_PHYS_PAGES) * page_kib);
    perf_put64(bytes, (uint64_t)sysconf(_SC_AVPHYS_PAGES) * page_kib);
    string_feature(writer, PERF_FEATURE_NUMA_TOPOLOGY, cpus);
}

static int write_at(int fd, const void *data, size_t size, uint64_t offset) {
    for (size_t done = 0; done < size;) {
        ssize_t written =
            pwrite(fd, (const char *)data + done, size - done, (off_t)(offset + done));
        if (written < 0 && errno != EINTR)
            return -errno;
        done += written < 0 ? 0 : written;
    }
    return 0;
}

/* Appends the pending records to the file's data, and leaves the file valid. */
static int commit(struct perf_writer *writer) {
    struct perf_bytes *bytes = &writer->pending;
    struct perf_file_header header = {
        .size = sizeof header,
        .attribute_size = sizeof(struct perf_event_attr) + sizeof(struct perf_section),
        .attributes = {writer->data_offset - writer->attributes_size, writer->attributes_size},
        .data = {writer->data_offset, writer->data_size + bytes->count},
    };
    memcpy(header.magic, PERF_FILE_MAGIC, sizeof header.magic);
    for (int feature = 0; feature < 64; feature++)
        header.features[0] |= (uint64_t)(writer->feature_sizes[feature] != 0) << feature;

    uint64_t offset = header.data.offset + header.data.size +
                      __builtin_popcountll(header.features[0]) * sizeof(struct perf_section);
    for (uint64_t bits = header.features[0]; bits; bits &= bits - 1) {
        struct perf_section section = {offset, writer->feature_sizes[__builtin_ctzll(bits)]};
        perf_put(bytes, &section, sizeof section);
        offset += section.size;
    }
    perf_put(bytes, writer->features.items, writer->features.count);

    int error =
        write_at(writer->fd, bytes->items, bytes->count, writer->data_offset + writer->data_size);
    bytes->count = 0;
    if (!error)
        error = write_at(writer->fd, &header, sizeof header, 0);
    if (!error)
        writer->data_size = header.data.size;
    return error;
}

int perf_writer_flush(struct perf_writer *writer) {
    if (!writer->error && (writer->pending.count || !writer->data_size)) {
        /* This lets perf sort as it reads. It also keeps the data from being empty, which perf
         * takes for a recording that crashed. */
        struct perf_event_header round = {PERF_FILE_FINISHED_ROUND, 0, sizeof round};
        perf_put(&writer->pending, &round, sizeof round);
        writer->error = commit(writer);
        if (writer->error && writer->data_size)
            commit(writer); /* puts the features back, in space that the file already has */
    }
    writer->pending.count = 0;
    return writer->error;
}

int perf_writer_start(struct perf_writer *writer, int fd, const struct perf_event *events,
                      size_t event_count, const char *const *command_line, const char *cpu) {
    *writer = (struct perf_writer){.fd = fd};
    describe_run(writer, events, event_count, command_line, cpu);

    struct perf_bytes *bytes = &writer->pending;
    uint64_t start = sizeof(struct perf_file_header);
    for (size_t i = 0; i < event_count; i++)
        perf_put64(bytes, perf_writer_id(i));
    for (size_t i = 0; i < event_count; i++) {
        struct perf_section ids = {start + i * sizeof(uint64_t), sizeof(uint64_t)};
        perf_put(bytes, &events[i].attr, sizeof events->attr);
        perf_put(bytes, &ids, sizeof ids);
    }
    writer->attributes_size = bytes->count - event_count * sizeof(uint64_t);
    writer->data_offset = start + bytes->count;
    writer->error = write_at(fd, bytes->items, bytes->count, start);
    bytes->count = 0;
    return perf_writer_flush(writer);
}

uint64_t perf_writer_file_size(const struct perf_writer *writer) {
    uint64_t size = writer->data_offset + writer->data_size + writer->features.count;
    for (int feature = 0; feature < 64; feature++)
        size += writer->feature_sizes[feature] ? sizeof(struct perf_section) : 0;
    return size;
}

void perf_writer_free(struct perf_writer *writer) {
    ARRAY_FREE(&writer->pending);
    ARRAY_FREE(&writer->features);
}
