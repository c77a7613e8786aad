/* A toy in the shape of CPython's tail-call interpreter, of which neither Debian nor conda-forge
 * has a build for Linux. Its frames, code objects and published offsets come from CPython's
 * headers. Its bytecode is its own, and each instruction is a line. Compile it with clang and
 * -rdynamic. */
#define Py_BUILD_CORE
#include <Python.h>
#if PY_MINOR_VERSION >= 14 /* the linter reads this file with older headers */
#include <internal/pycore_genobject.h>
#include <internal/pycore_interpframe_structs.h>
#include <internal/pycore_runtime.h>

typedef _PyInterpreterFrame frame;

enum opcode { PASS, WORK, CALL, CALL_FROM_C, THROW_FROM_C, RAISE, CATCH, REPEAT, RETURN, LEAVE };
enum function { LEAF, MIDDLE, FAIL, PASS_ON, THROWN_INTO, TOP, FUNCTION_COUNT };
enum { LONGEST = 8, LINES_APART = 10, ROUNDS = 5000 };

/* As in CPython, a function's first instruction does next to nothing. */
static const struct {
    const char *name;
    uint8_t instructions[LONGEST][2];
} sources[] = {
    [LEAF] = {"leaf", {{PASS}, {WORK, 100}, {RETURN}}},
    [MIDDLE] = {"middle", {{PASS}, {CALL, LEAF}, {CALL_FROM_C, LEAF}, {CALL, LEAF}, {RETURN}}},
    [FAIL] = {"fail", {{PASS}, {RAISE}, {RETURN}}},
    [PASS_ON] = {"pass_on", {{PASS}, {CALL, FAIL}, {RETURN}}},
    [THROWN_INTO] = {"thrown_into", {{RETURN}}},
    [TOP] = {"top",
             {{PASS},
              {CALL, MIDDLE},
              {CALL, PASS_ON},
              {CATCH},
              {CALL_FROM_C, MIDDLE},
              {THROW_FROM_C, THROWN_INTO},
              {REPEAT, 5},
              {RETURN}}},
};

static void free_code(PyObject *code) {
    free(code);
}

const unsigned long Py_Version = PY_VERSION_HEX;
__attribute__((section(".PyRuntime")))
_PyRuntimeState _PyRuntime = {.debug_offsets = _Py_DebugOffsets_INIT(_Py_Debug_Cookie)};
PyTypeObject PyUnicode_Type = {.tp_flags = Py_TPFLAGS_UNICODE_SUBCLASS};
PyTypeObject PyCode_Type = {.tp_basicsize = offsetof(PyCodeObject, co_code_adaptive),
                            .tp_dealloc = free_code};

static PyCodeObject *codes[FUNCTION_COUNT];
static frame frames[8], *free_frame = frames;

static PyObject *new_string(const char *text) {
    PyASCIIObject *string = malloc(sizeof *string + strlen(text) + 1);
    *string = (PyASCIIObject){.ob_base.ob_type = &PyUnicode_Type,
                              .length = strlen(text),
                              .state = {.kind = 1, .compact = 1, .ascii = 1}};
    strcpy((char *)(string + 1), text);
    return (PyObject *)string;
}

static PyCodeObject *new_code(enum function function) {
    enum { NEXT_LINE = 0x80 | PY_CODE_LOCATION_INFO_ONE_LINE1 << 3 };
    PyBytesObject *lines = calloc(1, sizeof *lines + 3 * LONGEST);
    lines->ob_base.ob_size = 3 * LONGEST;
    for (int i = 0; i < LONGEST; i++)
        lines->ob_sval[3 * i] = (char)NEXT_LINE;
    PyCodeObject *code = malloc(sizeof *code + 2 * LONGEST);
    *code = (PyCodeObject){.ob_base = {.ob_base.ob_type = &PyCode_Type, .ob_size = LONGEST},
                           .co_firstlineno = LINES_APART * (function + 1),
                           .co_filename = new_string("toy.py"),
                           .co_qualname = new_string(sources[function].name),
                           .co_linetable = (PyObject *)lines};
    memcpy(code->co_code_adaptive, sources[function].instructions, 2 * LONGEST);
    return code;
}

/* simprof knows this one by its name, as glue. */
__attribute__((noinline)) frame *_PyFrame_Push(enum function function) {
    *free_frame = (frame){.f_executable.bits = (uintptr_t)codes[function] | 1,
                          .instr_ptr = (_Py_CODEUNIT *)codes[function]->co_code_adaptive};
    return free_frame++;
}

__attribute__((noinline)) void work(int amount) {
    for (volatile int i = 0; i < amount; i++)
        ;
}

__attribute__((noinline)) void call_back(PyThreadState *thread, enum function function,
                                         int throws) {
    _PyEval_EvalFrameDefault(thread, _PyFrame_Push(function), throws);
    work(1);
}

#define PARAMETERS frame *running, PyThreadState *thread, _Py_CODEUNIT *next
#define HANDLER(name) __attribute__((noinline)) static PyObject *_TAIL_CALL_##name(PARAMETERS)
#define JUMP(handler) __attribute__((musttail)) return (handler)(running, thread, next)
#define DISPATCH() JUMP(handlers[next->op.code])
#define BEGIN() (running->instr_ptr = next++)->op.arg

static PyObject *(*const handlers[256])(PARAMETERS);

static frame *pop_frame(PyThreadState *thread) {
    free_frame--;
    return thread->current_frame = thread->current_frame->previous;
}

HANDLER(error) {
    running = pop_frame(thread);
    if (running->owner == FRAME_OWNED_BY_INTERPRETER) {
        thread->current_frame = running->previous;
        return NULL;
    }
    next = running->instr_ptr + 1;
    if (next->op.code == CATCH)
        DISPATCH();
    JUMP(_TAIL_CALL_error);
}

HANDLER(start_frame) {
    next = running->instr_ptr;
    DISPATCH();
}

HANDLER(PASS) {
    (void)BEGIN();
    DISPATCH();
}

HANDLER(WORK) {
    work(BEGIN());
    DISPATCH();
}

HANDLER(CALL) {
    frame *callee = _PyFrame_Push(BEGIN());
    callee->previous = running;
    running = thread->current_frame = callee;
    JUMP(_TAIL_CALL_start_frame);
}

HANDLER(CALL_FROM_C) {
    enum function function = BEGIN();
    call_back(thread, function, next[-1].op.code == THROW_FROM_C);
    DISPATCH();
}

HANDLER(RAISE) {
    (void)BEGIN();
    JUMP(_TAIL_CALL_error);
}

HANDLER(REPEAT) {
    int length = BEGIN();
    if (++running->return_offset < ROUNDS)
        next -= length + 1;
    DISPATCH();
}

HANDLER(RETURN) {
    (void)BEGIN();
    running = pop_frame(thread);
    next = running->instr_ptr + 1;
    DISPATCH();
}

HANDLER(LEAVE) {
    (void)BEGIN();
    thread->current_frame = running->previous;
    return (PyObject *)&PyCode_Type;
}

static PyObject *(*const handlers[256])(PARAMETERS) = {
    [0 ... 255] = _TAIL_CALL_PASS,
    [WORK] = _TAIL_CALL_WORK,
    [CALL] = _TAIL_CALL_CALL,
    [CALL_FROM_C] = _TAIL_CALL_CALL_FROM_C,
    [THROW_FROM_C] = _TAIL_CALL_CALL_FROM_C,
    [RAISE] = _TAIL_CALL_RAISE,
    [REPEAT] = _TAIL_CALL_REPEAT,
    [RETURN] = _TAIL_CALL_RETURN,
    [LEAVE] = _TAIL_CALL_LEAVE,
};

__attribute__((noinline)) PyObject *_PyEval_EvalFrameDefault(PyThreadState *thread, frame *first,
                                                             int throws) {
    static _Py_CODEUNIT leave[] = {{.op.code = PASS}, {.op.code = LEAVE}};
    frame shim = {
        .previous = thread->current_frame, .instr_ptr = leave, .owner = FRAME_OWNED_BY_INTERPRETER};
    first->previous = &shim;
    thread->current_frame = first;
    if (throws)
        return _TAIL_CALL_error(first, thread, first->instr_ptr);
    return handlers[first->instr_ptr->op.code](first, thread, first->instr_ptr);
}

int main(void) {
    static PyThreadState thread;
    for (enum function function = 0; function < FUNCTION_COUNT; function++)
        codes[function] = new_code(function);
    call_back(&thread, TOP, 0);
    return free_frame != frames;
}
#endif
