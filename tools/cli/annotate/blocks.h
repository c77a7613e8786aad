/* Basic blocks, recovered from a profile's addresses and the machine code behind them.
 *
 * A block ends at a jump, call or return, and before the target of a jump. Without the code, it
 * ends at a call and where the count of executions changes. */
#pragma once

#include "reports/analysis/hot_spots.h"
#include "tools/cli/code_file.h"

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
