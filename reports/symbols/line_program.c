/* The state machine of .debug_line, in DWARF 2 to 5; see line_program.h. */
#include "reports/symbols/line_program.h"

#include <dwarf.h>

static void start_sequence(struct line_program *program) {
    program->state = (struct line_state){.line = 1, .file = 2 + program->starts_as_statement};
}

bool line_program_start(struct line_program *program, struct bytes unit, struct unit_files *files) {
    uint64_t version = bytes_fixed(&unit, 2);
    if (version == 5)
        bytes_take(&unit, 2); /* sizes of addresses and segment selectors */
    struct bytes header = bytes_take(&unit, bytes_fixed(&unit, files->offset_size));
    program->instruction_size = bytes_u8(&header);
    if (version >= 4)
        bytes_u8(&header); /* operations per instruction, for VLIW machines */
    program->starts_as_statement = bytes_u8(&header);
    program->line_base = (int8_t)bytes_u8(&header);
    program->line_range = bytes_u8(&header);
    program->opcode_base = bytes_u8(&header);
    if (version < 2 || version > 5 || !program->line_range ||
        program->opcode_base <= DW_LNS_fixed_advance_pc ||
        bytes_left(&header) < program->opcode_base)
        return false;
    program->operand_counts = bytes_take(&header, program->opcode_base - 1).at;
    program->opcodes = unit;
    files->version = (uint8_t)version;
    files->encoded = header;
    start_sequence(program);
    return true;
}

/* Half of all opcodes set the column or negate is_stmt. They come in no pattern that a branch
 * predictor could learn, so they get a path of their own. */
static inline void run_column_and_negation(struct bytes *in, struct line_state *state) {
    uint32_t word;
    if (bytes_left(in) <= sizeof word)
        return;
    memcpy(&word, in->at, sizeof word);
    unsigned column_size = (word & 0x80ff) == DW_LNS_set_column ? 2 : 0;
    unsigned negates = (uint8_t)(word >> 8 * column_size) == DW_LNS_negate_stmt;
    state->file ^= negates;
    in->at += column_size + negates;
}

/* Returns whether the opcode ends the sequence. */
static inline bool run_extended(struct bytes *in, struct line_state *state) {
    struct bytes operation = bytes_take(in, bytes_unsigned(in));
    uint8_t opcode = bytes_u8(&operation);
    if (opcode == DW_LNE_set_address)
        state->address = bytes_fixed(&operation, bytes_left(&operation));
    return opcode == DW_LNE_end_sequence;
}

static inline void run_standard(const struct line_program *program, uint8_t opcode,
                                struct bytes *in, struct line_state *state) {
    if (opcode == DW_LNS_advance_line)
        state->line += (uint32_t)bytes_signed(in);
    else if (opcode == DW_LNS_set_file)
        state->file = 2 * (uint32_t)bytes_unsigned(in) + state->file % 2;
    else if (opcode == DW_LNS_negate_stmt)
        state->file ^= 1;
    else if (opcode == DW_LNS_const_add_pc)
        state->address +=
            (255U - program->opcode_base) / program->line_range * program->instruction_size;
    else if (opcode == DW_LNS_advance_pc)
        state->address += bytes_unsigned(in) * program->instruction_size;
    else if (opcode == DW_LNS_fixed_advance_pc)
        state->address += bytes_fixed(in, 2);
    else
        for (unsigned n = program->operand_counts[opcode - 1]; n; n--)
            bytes_unsigned(in);
}

size_t line_program_run(struct line_program *program, struct line_state *restrict rows, size_t room,
                        uint64_t *end) {
    struct bytes in = program->opcodes;
    struct line_state state = program->state;
    uint32_t reciprocal = (1 << 16) / program->line_range + 1; /* exact for bytes */
    size_t count = 0;
    while (count < room && bytes_left(&in)) {
        run_column_and_negation(&in, &state);
        uint8_t opcode = *in.at++;
        uint32_t is_special = -(uint32_t)(opcode >= program->opcode_base);
        if (is_special | (opcode == DW_LNS_copy)) {
            uint32_t special = (opcode - program->opcode_base) & is_special;
            uint32_t steps = special * reciprocal >> 16;
            state.address += steps * program->instruction_size;
            state.line +=
                ((uint32_t)program->line_base & is_special) + special - steps * program->line_range;
            rows[count++] = state;
        } else if (opcode) {
            run_standard(program, opcode, &in, &state);
        } else if (run_extended(&in, &state)) {
            break;
        }
    }
    program->opcodes = in;
    program->state = state;
    if (count < room) {
        *end = state.address;
        start_sequence(program);
    }
    return count;
}

bool line_program_next_address(struct bytes *opcodes, uint64_t *address) {
    static const uint8_t opcode[] = {0, 1 + sizeof *address, DW_LNE_set_address};
    /* The search looks for the opcode's second byte, which is the rarest of its bytes. */
    for (const uint8_t *at = opcodes->at; opcodes->end - at > (ptrdiff_t)sizeof opcode;) {
        at = memchr(at + 1, opcode[1], (size_t)(opcodes->end - at) - sizeof opcode);
        if (!at)
            break;
        if (!memcmp(at - 1, opcode, sizeof opcode)) {
            opcodes->at = at - 1 + sizeof opcode;
            *address = bytes_fixed(opcodes, sizeof *address);
            return true;
        }
    }
    return false;
}
