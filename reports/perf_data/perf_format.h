/* The structure of a perf.data file, shared by its reader and its writer.
 *
 * A header locates the events' attributes and the data, which is a run of the same records that
 * the kernel puts in a ring buffer. A table after the data locates each optional feature. */
#pragma once

#include <stdint.h>

#define PERF_FILE_MAGIC "PERFILE2"

struct perf_section {
    uint64_t offset, size;
};

struct perf_file_header {
    char magic[8];
    uint64_t size;
    uint64_t attribute_size; /* a perf_event_attr, then the section that lists its IDs */
    struct perf_section attributes, data, unused;
    uint64_t features[4]; /* a bit for each */
};

enum perf_feature {
    PERF_FEATURE_BUILD_ID = 2,
    PERF_FEATURE_HOST_NAME = 3,
    PERF_FEATURE_OS_RELEASE = 4,
    PERF_FEATURE_VERSION = 5,
    PERF_FEATURE_ARCHITECTURE = 6,
    PERF_FEATURE_CPU_COUNT = 7,
    PERF_FEATURE_CPU_DESCRIPTION = 8,
    PERF_FEATURE_COMMAND_LINE = 11,
    PERF_FEATURE_EVENT_NAMES = 12,
    PERF_FEATURE_NUMA_TOPOLOGY = 14,
    PERF_FEATURE_DIRECTORY = 24, /* the samples are in other files */
};

/* Records that perf adds to the kernel's. */
enum {
    PERF_FILE_ATTRIBUTE = 64,
    PERF_FILE_TRACEPOINTS = 66, /* their formats follow the record */
    PERF_FILE_BUILD_ID = 67,
    PERF_FILE_FINISHED_ROUND = 68, /* nothing later is older than the round before this one */
    PERF_FILE_TRACE = 71,
    PERF_FILE_EVENT_UPDATE = 78,
    PERF_FILE_FEATURE = 80,
    PERF_FILE_COMPRESSED = 81,
    PERF_FILE_COMPRESSED_ALIGNED = 83,
};
