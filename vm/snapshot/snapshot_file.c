/* See snapshot_file.h. The file is read straight into place, and not mapped: a mapping would fault
 * if the file were truncated, and its code could change after it had been checked. */
#include "vm/snapshot/snapshot_file.h"

#include "isa/hash.h"
#include "vm/snapshot/side_thread.h"

#include <sys/stat.h>
#include <unistd.h>

enum {
    PIECE = 256 << 10, /* so that it is still in the host's L2 for its checksum */
    WORTH_A_THREAD = 4 << 20,
    MOST_PARTS = 64,
    LARGEST_VALUE = 128,
};

static uint64_t mix(uint64_t sum, uint64_t word) {
    uint64_t product = (sum ^ word) * GOLDEN_RATIO_64;
    return product << 29 | product >> 35;
}

/* The runtime can use no library and no vector register. Six chains keep a multiplier busy. */
uint64_t snapshot_checksum(uint64_t earlier, const void *bytes, size_t size) {
    enum { CHAINS = 6 };
    uint64_t sums[CHAINS] = {0}, word;
    const uint8_t *next = bytes, *end = next + size;
    for (; end - next >= (long)sizeof sums; next += sizeof sums) {
#pragma GCC unroll 6
        for (size_t i = 0; i < CHAINS; i++) {
            memcpy(&word, next + i * sizeof word, sizeof word);
            sums[i] = mix(sums[i], word);
        }
    }
    for (size_t i = 0; i < CHAINS; i++)
        earlier = mix(earlier, sums[i]);
    while (next < end)
        earlier = mix(earlier, *next++);
    return mix(earlier, size);
}

static uint64_t checksum_of_header(const struct snapshot_header *header) {
    return snapshot_checksum(GOLDEN_RATIO_64, header, offsetof(struct snapshot_header, checksum));
}

/* The checksum of the contents is the sum of those of the parts, each of which starts from its
 * offset. So the parts can be read in any order. */
struct stream {
    struct snapshot snapshot;
    int fd;
    bool has_failed;
    uint64_t offset, size, checksum;
    unsigned part_count;
    struct part {
        void *bytes;
        size_t size;
        uint64_t offset;
        bool is_value, is_taken;
        uint8_t old_value[LARGEST_VALUE];
    } parts[MOST_PARTS];
};

/* Does nothing if it has been read, or another thread is reading it. */
static void read_part(struct stream *stream, struct part *part) {
    if (__atomic_exchange_n(&part->is_taken, true, __ATOMIC_RELAXED))
        return;
    uint64_t checksum = part->offset;
    for (size_t done = 0; done < part->size; done += PIECE) {
        uint8_t *next = (uint8_t *)part->bytes + done;
        long wanted = (long)lesser(part->size - done, PIECE);
        system_populate(next, wanted);
        if (SYSCALL(pread64, stream->fd, next, wanted, part->offset + done) != wanted) {
            __atomic_store_n(&stream->has_failed, true, __ATOMIC_RELAXED);
            return;
        }
        checksum = snapshot_checksum(checksum, next, wanted);
    }
    __atomic_fetch_add(&stream->checksum, checksum, __ATOMIC_RELAXED);
}

/* Values are read at once, since the sizes of tables depend on them. */
static void list_part(struct snapshot *snapshot, void *bytes, size_t size, size_t capacity,
                      bool is_value) {
    struct stream *stream = (struct stream *)snapshot;
    stream->has_failed |= size > capacity || size > stream->size - stream->offset;
    if (stream->has_failed)
        return;
    RUNTIME_CHECK(stream->part_count < MOST_PARTS && (!is_value || size <= LARGEST_VALUE));
    struct part *part = &stream->parts[stream->part_count++];
    *part =
        (struct part){.bytes = bytes, .size = size, .offset = stream->offset, .is_value = is_value};
    stream->offset += size;
    if (!is_value)
        return;
    memcpy(part->old_value, bytes, size);
    read_part(stream, part);
}

/* The last table is about half of the file, so a second thread starts from that end. */
static void read_tables(void *context, bool is_side) {
    struct stream *stream = context;
    for (unsigned i = 0; i < stream->part_count; i++)
        read_part(stream, &stream->parts[is_side ? stream->part_count - 1 - i : i]);
}

bool snapshot_file_read_header(int fd, struct snapshot_header *header) {
    struct stat status = {0};
    return !SYSCALL(fstat, fd, &status) && S_ISREG(status.st_mode) &&
           status.st_uid == SYSCALL(geteuid, 0) && !(status.st_mode & (S_IRWXG | S_IRWXO)) &&
           SYSCALL(read, fd, header, sizeof *header) == sizeof *header &&
           header->checksum == checksum_of_header(header) &&
           header->size == (uint64_t)status.st_size;
}

bool snapshot_file_read(int fd, const struct snapshot_header *header, snapshot_lister *list,
                        bool may_use_thread) {
    struct stream stream = {{list_part}, fd, .offset = sizeof *header, .size = header->size};
    list(&stream.snapshot);
    stream.has_failed |= stream.offset != stream.size;
    if (!stream.has_failed && may_use_thread && stream.size >= WORTH_A_THREAD)
        side_thread_share(read_tables, &stream);
    else if (!stream.has_failed)
        read_tables(&stream, false);
    if (!stream.has_failed && stream.checksum == header->contents_checksum)
        return true;
    for (const struct part *part = stream.parts; part < stream.parts + stream.part_count; part++) {
        if (part->is_value)
            memcpy(part->bytes, part->old_value, part->size);
        else if (part->is_taken)
            memset(part->bytes, 0, part->size);
    }
    return false;
}

/* Without a descriptor, it only adds up the sizes. */
static void write_part(struct snapshot *snapshot, void *bytes, size_t size, size_t capacity,
                       bool is_value) {
    struct stream *stream = (struct stream *)snapshot;
    (void)is_value;
    stream->has_failed |= size > capacity; /* a stray store of the guest's has hit a count */
    uint64_t checksum = stream->size;
    stream->size += size;
    for (const uint8_t *next = bytes, *end = next + size;
         next < end && stream->fd >= 0 && !stream->has_failed;) {
        long wanted = (long)lesser(end - next, PIECE);
        checksum = snapshot_checksum(checksum, next, wanted);
        stream->has_failed = SYSCALL(write, stream->fd, next, wanted) != wanted;
        next += wanted;
    }
    stream->checksum += checksum;
}

uint64_t snapshot_file_size(snapshot_lister *list) {
    struct stream stream = {{write_part}, -1, .size = sizeof(struct snapshot_header)};
    list(&stream.snapshot);
    return stream.size;
}

bool snapshot_file_write(int fd, struct snapshot_header header, snapshot_lister *list) {
    struct stream stream = {{write_part}, fd, .size = sizeof header};
    stream.has_failed = SYSCALL(lseek, fd, sizeof header, SEEK_SET) < 0;
    list(&stream.snapshot);
    header.size = stream.size;
    header.contents_checksum = stream.checksum;
    header.checksum = checksum_of_header(&header);
    /* A killed process may have left a longer file. */
    return !stream.has_failed && !SYSCALL(ftruncate, fd, stream.size) &&
           SYSCALL(pwrite64, fd, &header, sizeof header, 0) == sizeof header;
}
