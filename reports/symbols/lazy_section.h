/* A section that is read only as far as it is used.
 *
 * A large program's .debug_info takes gigabytes, of which a run needs a few units. A section that
 * is small or compressed is read whole at once. Any other keeps its file open, and parts that were
 * not read before the file changed are zeros. */
#pragma once

#include "reports/symbols/dwarf_bytes.h"
#include "reports/symbols/elf_file.h"

/* Returns a section's bytes from an offset on. If there are none, they point to an empty string. */
static inline struct bytes section_bytes(const struct section *section, uint64_t offset) {
    static const uint8_t nothing[1];
    return offset < section->size
               ? (struct bytes){section->data + offset, section->data + section->size}
               : (struct bytes){nothing, nothing};
}

/* A zeroed one is empty. */
struct lazy_section {
    struct section section;
    bool *has_chunk; /* NULL if all was read at once */
    struct elf_file file;
};

void lazy_section_open(struct lazy_section *lazy, const struct elf_file *file, const char *name);
void lazy_section_close(struct lazy_section *lazy);

/* Returns the bytes from an offset on, or as many of them as the section has. */
struct bytes lazy_section_bytes(struct lazy_section *lazy, uint64_t offset, uint64_t size);
/* Returns "" if the offset is outside the section. */
const char *lazy_section_string(struct lazy_section *lazy, uint64_t offset);
