/* Reads and writes the bytes of a snapshot. A file is a header, and then all that a function has
 * listed, as it is in memory. */
#pragma once

#include "vm/base/system.h"

/* A set of parts of the address space. The kernel picks addresses from a range of a terabyte or
 * more, so zones that are a terabyte apart share a flag. */
enum { ZONE_BITS = 32, ZONES = 256 };
struct zones {
    bool is_used[ZONES];
};

static inline bool *zone_of(struct zones *zones, uint64_t address) {
    return &zones->is_used[(address >> ZONE_BITS) % ZONES];
}

struct snapshot_header {
    uint64_t key;           /* all else that its translations depend on */
    uint64_t size;          /* of the file */
    uint64_t cache_address; /* see cache_address */
    uint64_t runtime_address;
    struct zones zones; /* where the code cache, the libraries and the vDSO start */
    uint64_t contents_checksum, checksum;
};

typedef void snapshot_lister(struct snapshot *snapshot);

/* Returns false unless the header is sound and the file is as long as it says. */
bool snapshot_file_read_header(int fd, struct snapshot_header *header);
/* This follows that. If it returns false, it has changed nothing. */
bool snapshot_file_read(int fd, const struct snapshot_header *header, snapshot_lister *list,
                        bool may_use_thread);

uint64_t snapshot_file_size(snapshot_lister *list);
/* Fills in the header's size and checksums. */
bool snapshot_file_write(int fd, struct snapshot_header header, snapshot_lister *list);

/* Hashes bytes, going on from an earlier result. Any one word that differs changes it. */
uint64_t snapshot_checksum(uint64_t earlier, const void *bytes, size_t size);
