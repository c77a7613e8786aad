/* Reads a section in chunks, into memory that costs nothing until it is touched; see
 * lazy_section.h. */
#include "reports/symbols/lazy_section.h"

#include "reports/base/memory.h"

#include <stdlib.h>
#include <sys/param.h>

enum { CHUNK_SIZE = 1 << 14, LARGEST_READ_AT_ONCE = 1 << 20 };

void lazy_section_open(struct lazy_section *lazy, const struct elf_file *file, const char *name) {
    *lazy = (struct lazy_section){0};
    size_t index = elf_file_find(file, name);
    GElf_Shdr header;
    if (!elf_file_header(file, index, &header))
        return;
    if (header.sh_size <= LARGEST_READ_AT_ONCE || header.sh_size > file->size ||
        elf_file_is_compressed(file, &header) || !elf_file_duplicate(&lazy->file, file)) {
        lazy->section = elf_file_read(file, index);
        return;
    }
    lazy->section = (struct section){memory_allocate(header.sh_size + SECTION_PADDING, 1),
                                     header.sh_size, header};
    lazy->has_chunk = memory_allocate(header.sh_size / CHUNK_SIZE + 1, sizeof *lazy->has_chunk);
}

void lazy_section_close(struct lazy_section *lazy) {
    free(lazy->section.data);
    free(lazy->has_chunk);
    elf_file_close(&lazy->file);
}

static void read_chunks(struct lazy_section *lazy, size_t first, size_t end) {
    while (first < end) {
        size_t next = first;
        for (; next < end && !lazy->has_chunk[next]; next++)
            lazy->has_chunk[next] = true;
        size_t start = first * CHUNK_SIZE;
        size_t size = MIN(next * CHUNK_SIZE, lazy->section.size) - start;
        uint8_t *data = lazy->section.data + start;
        if (size && (!elf_file_read_range(&lazy->file, data, lazy->section.header.sh_offset + start,
                                          size) ||
                     elf_file_changed(&lazy->file)))
            memset(data, 0, size);
        first = next + 1;
    }
}

struct bytes lazy_section_bytes(struct lazy_section *lazy, uint64_t offset, uint64_t size) {
    struct bytes rest = section_bytes(&lazy->section, offset), taken = bytes_take(&rest, size);
    if (lazy->has_chunk && bytes_left(&taken))
        read_chunks(lazy, offset / CHUNK_SIZE, (offset + bytes_left(&taken) - 1) / CHUNK_SIZE + 1);
    return taken;
}

const char *lazy_section_string(struct lazy_section *lazy, uint64_t offset) {
    for (uint64_t at = offset; lazy->has_chunk;) {
        struct bytes chunk = lazy_section_bytes(lazy, at, CHUNK_SIZE - at % CHUNK_SIZE);
        if (!bytes_left(&chunk) || memchr(chunk.at, 0, bytes_left(&chunk)))
            break;
        at += bytes_left(&chunk);
    }
    return (const char *)section_bytes(&lazy->section, offset).at;
}
