/* Machine code as text, for reports and diagnostics. Hosted code: not for the runtime. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { DISASSEMBLY_MAX_LENGTH = 16 }; /* no instruction has more bytes */

enum disassembly_kind {
    DISASSEMBLY_PLAIN,
    DISASSEMBLY_PAUSE, /* tells the core that the thread is only waiting */
    DISASSEMBLY_CONDITIONAL,
    DISASSEMBLY_JUMP,
    DISASSEMBLY_CALL,
    DISASSEMBLY_RETURN,
};

struct disassembly {
    size_t length;
    enum disassembly_kind kind;
    bool ends_block; /* a jump, call or return */
    bool has_target; /* a direct one */
    uint64_t target;
    char text[200];
};

/* Every build has one of these for each architecture, so a profile can be read on any host. */
struct disassembler {
    /* Decodes the first instruction of `code`, which lies at `address`, but writes no text. If the
     * bytes are no instruction, returns false with a length of 1. `size` is not 0. */
    bool (*find_flow)(const uint8_t *code, size_t size, uint64_t address,
                      struct disassembly *result);
    /* Adds the text of an instruction that find_flow has accepted, which is most of the work. */
    void (*write_text)(const uint8_t *code, uint64_t address, struct disassembly *result);
    /* Tells at a glance that most instructions are of the plain kind. False means only that it
     * takes decoding to know. The code has DISASSEMBLY_MAX_LENGTH bytes. */
    bool (*is_clearly_plain)(const uint8_t *code);
};

extern const struct disassembler X86_64_DISASSEMBLER, AARCH64_DISASSEMBLER;

/* For code in an ELF file with this e_machine, or NULL. */
const struct disassembler *disassembler_for(unsigned elf_machine);
const struct disassembler *disassembler_for_host(void);

/* Finds both flow and text. If the bytes are no instruction, describes the first as data. */
bool disassemble(const struct disassembler *disassembler, const uint8_t *code, size_t size,
                 uint64_t address, struct disassembly *result);

/* For the disassemblers: has Capstone write the text. Returns the instruction's length, or 0. */
size_t disassemble_with_capstone(unsigned elf_machine, const uint8_t *code, size_t size,
                                 uint64_t address, struct disassembly *result);
