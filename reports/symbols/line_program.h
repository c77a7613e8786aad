/* Runs the program that makes one compilation unit's rows of addresses and lines. */
#pragma once

#include "reports/symbols/line_files.h"

struct line_program {
    struct bytes opcodes; /* those still to run */
    const uint8_t *operand_counts;
    uint8_t instruction_size, line_range, opcode_base;
    int8_t line_base;
    bool starts_as_statement;
    struct line_state {
        uint64_t address;
        uint32_t line;
        uint32_t file; /* doubled, plus 1 if the row begins a statement */
    } state;
};

/* Reads a unit's header, given the bytes after its length. */
bool line_program_start(struct line_program *program, struct bytes unit, struct unit_files *files);

/* Makes rows until there is no room, or a sequence of them ends; *end is then its end address, and
 * otherwise left alone. Returns the number of rows. */
size_t line_program_run(struct line_program *program, struct line_state *rows, size_t room,
                        uint64_t *end);

/* Finds the next opcode that sets an address by searching for its bytes, and moves past it. Other
 * bytes may look the same, but what follows those is almost never an address of code. */
bool line_program_next_address(struct bytes *opcodes, uint64_t *address);
