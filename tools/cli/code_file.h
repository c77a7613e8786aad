/* The machine code that a profile's addresses refer to, from the object as it is on disk now.
 *
 * The code is read, not mapped, because a mapping faults if a rebuild truncates the file. */
#pragma once

#include "isa/host/disassembly.h"
#include "reports/profile.h"

struct code_file {
    const char *problem;                     /* why there is no code, such as a rebuild; or NULL */
    bool is_verified;                        /* by its build ID */
    int64_t modified;                        /* in seconds */
    const struct disassembler *disassembler; /* unless there is a problem */
    struct code_reader *reader;
};

/* Always close the file, even if there is a problem. The vDSO's code is simprof's own, if the
 * profile was made under the same kernel. */
void code_file_open(struct code_file *file, const struct profile *profile, uint32_t object);
void code_file_close(struct code_file *file);

/* Copies the bytes at an address, and returns how many there were: fewer than `size` at the end of
 * a segment, and 0 where there is no code. It is meant for an instruction at a time. */
size_t code_file_read(const struct code_file *file, uint64_t address, uint8_t *bytes, size_t size);
