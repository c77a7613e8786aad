/* Where CPython keeps what is read from it. Offsets are in bytes. Since 3.13 it publishes them
 * (published_offsets.h). The table has the earlier versions, and a test compiles it against the
 * headers of each that is installed. */
#pragma once

#include <stdint.h>

enum line_format {
    LINES_STEPS,     /* 3.9: steps of offset and line */
    LINES_RANGES,    /* 3.10: lengths, with a step of line each */
    LINES_LOCATIONS, /* since 3.11, with columns */
};

/* The same in all versions. A build without the GIL has a longer header on each object, which moves
 * these offsets by `object_shift`. */
enum {
    OBJECT_TYPE = 8,
    OBJECT_SIZE = 16, /* also a string's length */
    BYTES_DATA = 32,
    TUPLE_ITEMS = 24,
    STRING_STATE = 32,
    TYPE_BASIC_SIZE = 32,
    TYPE_DEALLOC = 48,
    TYPE_AS_ASYNC = 80,
    TYPE_CALL = 128,
    TYPE_FLAGS = 168,
    TYPE_ITERNEXT = 224,
};

enum {
    STRING_KIND = 7 << 2, /* these three are moved by `string_state_shift` */
    STRING_IS_COMPACT = 1 << 5,
    STRING_IS_ASCII = 1 << 6,
    TYPE_IS_STRING = 1 << 28,
    ASYNC_SEND = 24,                      /* since 3.10 */
    REFERENCE_TAGS = 3,                   /* since 3.14, in a frame's pointer to its code */
    CODE_RESUMABLE = 0x20 | 0x80 | 0x200, /* the flags of generators and coroutines */
    OWNER_GENERATOR = 1,
    LEAST_SHIM_OWNER = 3, /* since 3.12, a shim lies below the first frame that C calls */
};

/* A field that a version lacks is left out. */
struct python_offsets {
    uint8_t minor;
    uint8_t object_shift, string_state_shift;
    uint16_t thread_cframe; /* if there is one, it holds the current frame */
    uint16_t current_frame;
    uint16_t frame_back, frame_code, frame_owner, frame_is_entry;
    uint16_t frame_position;
    uint8_t position_size;
    uint8_t position_shift; /* from a position to an instruction's number */
    uint16_t code_flags, code_first_line, code_constants;
    uint16_t code_file, code_name, code_qualified_name, code_lines;
    uint16_t code_bytes;        /* an object with the instructions; positions are offsets in it */
    uint16_t code_instructions; /* or the instructions themselves; positions are their addresses */
    /* Without the GIL, since 3.14, each thread runs its own copy of the instructions. The code has
     * a count followed by the copies' addresses, and the frame has an index. */
    uint16_t code_copies, frame_copy;
    uint8_t line_format;
    uint16_t ascii_text, other_text;
};

/* clang-format off */
static const struct python_offsets python_offset_table[] = {
    {.minor = 9, .current_frame = 24, .frame_back = 24, .frame_code = 32,
     .frame_position = 104, .position_size = 4, .position_shift = 1,
     .code_flags = 36, .code_first_line = 40, .code_constants = 56, .code_bytes = 48,
     .code_file = 104, .code_name = 112, .code_lines = 120,
     .line_format = LINES_STEPS, .ascii_text = 48, .other_text = 72},
    {.minor = 10, .current_frame = 24, .frame_back = 24, .frame_code = 32,
     .frame_position = 96, .position_size = 4, .position_shift = 0,
     .code_flags = 36, .code_first_line = 40, .code_constants = 56, .code_bytes = 48,
     .code_file = 104, .code_name = 112, .code_lines = 120,
     .line_format = LINES_RANGES, .ascii_text = 48, .other_text = 72},
    {.minor = 11, .thread_cframe = 56, .current_frame = 8, .frame_back = 48, .frame_code = 32,
     .frame_owner = 69, .frame_is_entry = 68,
     .frame_position = 56, .position_size = 8, .position_shift = 1,
     .code_flags = 48, .code_first_line = 72, .code_constants = 24, .code_instructions = 184,
     .code_file = 112, .code_name = 120, .code_qualified_name = 128, .code_lines = 136,
     .line_format = LINES_LOCATIONS, .ascii_text = 48, .other_text = 72},
    {.minor = 12, .thread_cframe = 56, .current_frame = 0, .frame_back = 8, .frame_code = 0,
     .frame_owner = 70,
     .frame_position = 56, .position_size = 8, .position_shift = 1,
     .code_flags = 48, .code_first_line = 68, .code_constants = 24, .code_instructions = 192,
     .code_file = 112, .code_name = 120, .code_qualified_name = 128, .code_lines = 136,
     .line_format = LINES_LOCATIONS, .ascii_text = 40, .other_text = 56},
};
/* clang-format on */
