/* Streams records into a perf.data file, which is whole and valid after every flush. */
#pragma once

#include "reports/perf_data/perf_record.h"

struct perf_writer {
    int fd;
    struct perf_bytes pending; /* append records here (perf_record.h) */
    struct perf_bytes features;
    uint64_t feature_sizes[64];
    uint64_t attributes_size, data_offset, data_size;
    int error;
};

/* The ID that the records of the event with this index must carry. */
static inline uint64_t perf_writer_id(size_t event) {
    return event + 1;
}

/* The descriptor must be seekable, and stays the caller's. The command line ends in NULL.
 * Returns 0 or a negative errno. */
int perf_writer_start(struct perf_writer *writer, int fd, const struct perf_event *events,
                      size_t event_count, const char *const *command_line, const char *cpu);

/* Returns 0 or a negative errno. After a failure, such as a full disk, the file holds what the last
 * good flush left, and all later records are dropped. */
int perf_writer_flush(struct perf_writer *writer);

uint64_t perf_writer_file_size(const struct perf_writer *writer);
void perf_writer_free(struct perf_writer *writer);
