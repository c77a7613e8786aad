/* Maps an ELF file as the kernel would. */
#pragma once

#include "vm/load/elf_view.h"

struct loaded_image {
    uint64_t bias, entry, end;
    uint64_t segments; /* where the program headers are */
};

/* A position-independent file goes near the hint, or with 0 wherever the kernel likes. The guest's
 * code is made known to the vm, which needs its lock. Returns 0 or a negative errno. */
long loader_map(struct loaded_image *image, const struct elf_view *view, int fd, uint64_t hint,
                bool is_guest);
