/* The machine code that a profile's addresses refer to, from the object as it is on disk now. */
#pragma once

#include "reports/profile.h"

struct code_file {
    const char *problem; /* why there is no code, such as a rebuild; or NULL */
    bool is_verified;    /* by its build ID */
    int64_t modified;    /* in seconds */

    int fd;
    struct Elf *elf;
};

/* Always close the file, even if there is a problem. */
void code_file_open(struct code_file *file, const struct profile *profile, uint32_t object);
void code_file_close(struct code_file *file);

/* The bytes from an address to the end of its segment, or NULL. */
const uint8_t *code_file_bytes(const struct code_file *file, uint64_t address, size_t *size);
