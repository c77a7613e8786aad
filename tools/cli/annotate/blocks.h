/* Basic blocks, recovered from a profile's addresses and the machine code behind them.
 *
 * A block ends at a jump, call or return, and before the target of a jump. Without the code, it
 * ends at a call and where the count of executions changes. */
#pragma once

#include "reports/analysis/hot_spots.h"

/* The machine code that a profile's addresses refer to, from the object as it is on disk now. */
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

/* Returns the bytes from an address to the end of its segment, or NULL. */
const uint8_t *code_file_bytes(const struct code_file *file, uint64_t address, size_t *size);

struct listed_instruction {
    uint64_t address;
    struct hot_spot *row; /* NULL for an instruction between samples */
    uint64_t target;      /* of a direct branch, or 0 */
    uint8_t length;       /* 0 without the code */
    bool is_branch, starts_block;
};

struct listing {
    ARRAY(struct listed_instruction) instructions;
};

/* Lists instruction rows of one object, which are sorted by position. */
void listing_build(struct listing *listing, const struct analysis *analysis,
                   const struct code_file *code, struct hot_spot *rows, size_t count);

/* Folds rows of BY_INSTRUCTION into rows of BY_BLOCK. */
void blocks_fold(struct hot_spots *spots, const struct analysis *analysis);
