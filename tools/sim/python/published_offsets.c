/* What CPython publishes is a list of 64-bit words, in sections. A section describes one structure:
 * its size, and then the offsets of some of its fields. Nothing says where a section begins, and
 * each release has added sections and lengthened others. But the sections have kept their order and
 * their first fields. So each is found by how its fields must relate, without knowing the release.
 */
#include "tools/sim/python/published_offsets.h"

#include <stddef.h>

#define COOKIE UINT64_C(0x7970677562656478) /* "xdebugpy" */

enum { WORD = 8, LONGEST_SECTION = 16 };

struct preamble {
    uint64_t cookie, version, is_free_threaded;
};

struct thread_section {
    uint64_t size, previous, next, interpreter, current_frame;
};

struct frame_section {
    uint64_t size, back, code, position, locals, owner, stack_pointer, copy;
};

struct code_section {
    uint64_t size, file, name, qualified_name, lines, first_line, argument_count;
    uint64_t local_names, local_kinds, instructions, copies;
};

/* Two sections each. */
struct object_and_type_sections {
    uint64_t object_size, type, type_size, name, repr, flags;
};

struct bytes_and_string_sections {
    uint64_t bytes_size, bytes_length, bytes_data, string_size, state, length, ascii_size;
};

static bool is_pointer_field(uint64_t offset, uint64_t size) {
    return offset % WORD == 0 && offset < size;
}

/* Each of these says whether its section begins here, and if so takes the offsets from it. */

static bool read_thread(const void *words, struct python_offsets *offsets) {
    const struct thread_section *thread = words;
    offsets->current_frame = thread->current_frame;
    return thread->previous == 0 && thread->next == WORD && thread->interpreter == 2 * WORD &&
           is_pointer_field(thread->current_frame, thread->size);
}

static bool read_frame(const void *words, struct python_offsets *offsets) {
    const struct frame_section *frame = words;
    offsets->frame_back = frame->back;
    offsets->frame_code = frame->code;
    offsets->frame_position = frame->position;
    offsets->frame_owner = frame->owner;
    offsets->frame_copy = frame->copy;
    return frame->locals + WORD == frame->size && is_pointer_field(frame->back, frame->locals) &&
           is_pointer_field(frame->code, frame->locals) &&
           is_pointer_field(frame->position, frame->locals) && frame->back != frame->code &&
           frame->owner > frame->position && frame->owner < frame->locals;
}

static bool read_code(const void *words, struct python_offsets *offsets) {
    const struct code_section *code = words;
    offsets->code_file = code->file;
    offsets->code_name = code->name;
    offsets->code_qualified_name = code->qualified_name;
    offsets->code_lines = code->lines;
    offsets->code_first_line = code->first_line;
    offsets->code_flags = code->argument_count - sizeof(int); /* not published, but next to it */
    offsets->code_instructions = code->instructions;
    offsets->code_copies = code->copies;
    return code->instructions + WORD == code->size && code->name == code->file + WORD &&
           is_pointer_field(code->name, code->instructions) &&
           is_pointer_field(code->qualified_name, code->instructions) &&
           is_pointer_field(code->lines, code->instructions) &&
           code->first_line < code->instructions && code->argument_count < code->instructions;
}

static bool read_object_and_type(const void *words, struct python_offsets *offsets) {
    const struct object_and_type_sections *both = words;
    offsets->object_shift = both->type - OBJECT_TYPE;
    return both->object_size == both->type + WORD &&
           both->flags == TYPE_FLAGS + (uint64_t)offsets->object_shift;
}

static bool read_bytes_and_string(const void *words, struct python_offsets *offsets) {
    const struct bytes_and_string_sections *both = words;
    uint64_t shift = offsets->object_shift;
    offsets->ascii_text = both->ascii_size;
    offsets->other_text = both->string_size - WORD; /* the last field points to separate text */
    return both->bytes_length == OBJECT_SIZE + shift && both->bytes_data == BYTES_DATA + shift &&
           both->length == OBJECT_SIZE + shift && both->state == STRING_STATE + shift &&
           both->ascii_size < both->string_size;
}

bool published_offsets_read(const uint64_t words[PUBLISHED_WORDS], struct python_offsets *offsets) {
    static bool (*const readers[])(const void *, struct python_offsets *) = {
        read_thread, read_frame, read_code, read_object_and_type, read_bytes_and_string};
    const struct preamble *preamble = (const void *)words;
    *offsets = (struct python_offsets){.minor = preamble->version >> 16,
                                       .position_size = WORD,
                                       .position_shift = 1,
                                       .line_format = LINES_LOCATIONS};
    size_t found = 0, wanted = sizeof readers / sizeof *readers;
    for (size_t i = sizeof *preamble / WORD;
         i + LONGEST_SECTION < PUBLISHED_WORDS && found < wanted; i++)
        found += readers[found](words + i, offsets);
    if (preamble->is_free_threaded && offsets->minor >= 14)
        offsets->string_state_shift = 6; /* the two bits before these became a whole byte */
    else
        offsets->code_copies = offsets->frame_copy = 0;
    return preamble->cookie == COOKIE && found == wanted;
}
