/* Compiled against one CPython's headers: compares its row of the layout table with them. */
#define Py_BUILD_CORE
#include <Python.h>
#if PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
typedef _PyInterpreterFrame frame;
#else
#include <frameobject.h>
typedef PyFrameObject frame;
#endif

#include "tools/sim/python/offsets.h"

#include <stddef.h>

static int failures;

static void check(const char *what, long ours, long theirs) {
    if (ours != theirs)
        failures += printf("%s is %ld, but the headers say %ld\n", what, ours, theirs) > 0;
}

#define CHECK(ours, theirs) check(#ours, (long)(ours), (long)(theirs))
#define FIELD(ours, type, member) CHECK(ours, offsetof(type, member))
#define POSITION(member)                       \
    FIELD(row->frame_position, frame, member); \
    CHECK(row->position_size, sizeof(((frame *)0)->member))

static uint32_t state_bits(const PyASCIIObject *string) {
    uint32_t bits;
    memcpy(&bits, &string->state, sizeof bits);
    return bits;
}

static void check_objects(const struct python_offsets *row) {
    FIELD(OBJECT_TYPE, PyObject, ob_type);
    FIELD(OBJECT_SIZE, PyVarObject, ob_size);
    FIELD(OBJECT_SIZE, PyASCIIObject, length);
    FIELD(BYTES_DATA, PyBytesObject, ob_sval);
    FIELD(TUPLE_ITEMS, PyTupleObject, ob_item);
    FIELD(STRING_STATE, PyASCIIObject, state);
    CHECK(STRING_KIND, state_bits(&(PyASCIIObject){.state.kind = 7}));
    CHECK(STRING_IS_COMPACT, state_bits(&(PyASCIIObject){.state.compact = 1}));
    CHECK(STRING_IS_ASCII, state_bits(&(PyASCIIObject){.state.ascii = 1}));
    CHECK(row->ascii_text, sizeof(PyASCIIObject));
    CHECK(row->other_text, sizeof(PyCompactUnicodeObject));
    FIELD(row->other_text, PyUnicodeObject, data);
    FIELD(TYPE_DEALLOC, PyTypeObject, tp_dealloc);
    FIELD(TYPE_AS_ASYNC, PyTypeObject, tp_as_async);
    FIELD(TYPE_CALL, PyTypeObject, tp_call);
    FIELD(TYPE_FLAGS, PyTypeObject, tp_flags);
    FIELD(TYPE_ITERNEXT, PyTypeObject, tp_iternext);
    CHECK(TYPE_IS_STRING, Py_TPFLAGS_UNICODE_SUBCLASS);
#if PY_MINOR_VERSION >= 10
    FIELD(ASYNC_SEND, PyAsyncMethods, am_send);
#endif
}

static void check_code(const struct python_offsets *row) {
    CHECK(CODE_RESUMABLE, CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR);
    FIELD(row->code_flags, PyCodeObject, co_flags);
    FIELD(row->code_first_line, PyCodeObject, co_firstlineno);
    FIELD(row->code_constants, PyCodeObject, co_consts);
    FIELD(row->code_file, PyCodeObject, co_filename);
    FIELD(row->code_name, PyCodeObject, co_name);
#if PY_MINOR_VERSION == 9
    FIELD(row->code_lines, PyCodeObject, co_lnotab);
#else
    FIELD(row->code_lines, PyCodeObject, co_linetable);
#endif
#if PY_MINOR_VERSION >= 11
    FIELD(row->code_qualified_name, PyCodeObject, co_qualname);
    FIELD(row->code_instructions, PyCodeObject, co_code_adaptive);
#else
    FIELD(row->code_bytes, PyCodeObject, co_code);
#endif
}

static void check_frames(const struct python_offsets *row) {
#if PY_MINOR_VERSION <= 10
    FIELD(row->current_frame, PyThreadState, frame);
    FIELD(row->frame_back, frame, f_back);
    POSITION(f_lasti);
#else
    FIELD(row->frame_back, frame, previous);
    FIELD(row->frame_owner, frame, owner);
    CHECK(OWNER_GENERATOR, FRAME_OWNED_BY_GENERATOR);
#endif
#if PY_MINOR_VERSION >= 11
    FIELD(row->thread_cframe, PyThreadState, cframe);
    FIELD(row->current_frame, _PyCFrame, current_frame);
    POSITION(prev_instr);
#endif
#if PY_MINOR_VERSION == 11
    FIELD(row->frame_is_entry, frame, is_entry);
#endif
#if PY_MINOR_VERSION >= 12
    CHECK(LEAST_SHIM_OWNER, FRAME_OWNED_BY_CSTACK);
#endif
    FIELD(row->frame_code, frame, f_code);
}

int main(void) {
    for (size_t i = 0; i < sizeof python_offset_table / sizeof *python_offset_table; i++) {
        if (python_offset_table[i].minor != PY_MINOR_VERSION)
            continue;
        check_objects(&python_offset_table[i]);
        check_code(&python_offset_table[i]);
        check_frames(&python_offset_table[i]);
        return failures;
    }
    puts("the table has no row for this version");
    return 1;
}
