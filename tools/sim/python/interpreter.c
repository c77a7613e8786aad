/* Recognises CPython when a module first runs, and finds its call glue. Runs under the vm's lock.
 *
 * A stripped build names only what it exports. Unless its debug file is installed, most other glue
 * is found from there: through the slots of types, and by the addresses that functions mention. */
#include "tools/sim/python/interpreter.h"

#include "tools/sim/python/python.h"
#include "vm/load/elf_symbols.h"

#include <fcntl.h>
#include <sys/mman.h>

struct interpreter interpreter;

/* clang-format off */
#define GLUE(X) \
    X(PyCFunction_Call) X(PyEval_EvalCode) X(PyEval_EvalCodeEx) X(PyEval_EvalFrame) \
    X(PyEval_EvalFrameEx) X(PyObject_Call) X(PyObject_CallFunction) \
    X(PyObject_CallFunctionObjArgs) X(PyObject_CallMethod) X(PyObject_CallMethodObjArgs) \
    X(PyObject_CallNoArgs) X(PyObject_CallObject) X(PyObject_CallOneArg) X(PyObject_Vectorcall) \
    X(PyObject_VectorcallDict) X(PyObject_VectorcallMethod) X(PyVectorcall_Call) \
    X(PyVectorcall_Function) X(PyIter_Send) X(_PyEvalFrameClearAndPop) X(_PyEvalFramePushAndInit) \
    X(_PyEvalFramePushAndInit_Ex) X(_PyEval_EvalCode) X(_PyEval_EvalCodeWithName) \
    X(_PyEval_EvalFrame) X(_PyEval_FrameClearAndPop) X(_PyEval_MakeFrameVector) X(_PyEval_Vector) \
    X(_PyFrame_Clear) X(_PyFrame_ClearExceptCode) X(_PyFrame_ClearLocals) X(_PyFrame_New_NoTrack) \
    X(_PyFrame_Push) X(_PyFunction_Vectorcall) X(_PyGen_Send) X(_PyObject_Call) \
    X(_PyObject_CallFunctionVa) X(_PyObject_CallFunction_SizeT) X(_PyObject_CallMethodIdObjArgs) \
    X(_PyObject_Call_Prepend) X(_PyObject_FastCall) X(_PyObject_FastCallDictTstate) \
    X(_PyObject_MakeTpCall) X(_PyObject_VectorcallDictTstate) X(_PyObject_VectorcallTstate) \
    X(_PyThreadState_PopFrame) X(_PyThreadState_PushFrame) X(_PyVectorcall_Call) \
    X(_Py_CheckFunctionResult) X(call_function) X(do_call_core) X(cfunction_call) \
    X(cfunction_vectorcall_FASTCALL) X(cfunction_vectorcall_FASTCALL_KEYWORDS) \
    X(cfunction_vectorcall_FASTCALL_KEYWORDS_METHOD) X(cfunction_vectorcall_NOARGS) \
    X(cfunction_vectorcall_O) X(clear_gen_frame) X(clear_thread_frame) X(frame_dealloc) \
    X(function_code_fastcall) X(gen_iternext) X(gen_send) X(gen_send_ex) X(gen_send_ex2) \
    X(PyGen_am_send) X(initialize_locals) X(method_vectorcall) X(method_vectorcall_FASTCALL) \
    X(method_vectorcall_FASTCALL_KEYWORDS) X(method_vectorcall_FASTCALL_KEYWORDS_METHOD) \
    X(method_vectorcall_NOARGS) X(method_vectorcall_O) X(method_vectorcall_VARARGS) \
    X(method_vectorcall_VARARGS_KEYWORDS) X(object_vacall) X(slot_tp_call) X(slot_tp_init) \
    X(slot_tp_new) X(type_call) X(callmethod) X(_PyObject_CallNoArgs) \
    X(vectorcall_maybe) X(vectorcall_method) X(wrapperdescr_call)

#define LANDMARKS(X) \
    X(_PyEval_EvalFrameDefault) X(Py_Version) X(PyCode_Type) X(PyType_Type) X(PyCFunction_Type) \
    X(PyGen_Type) X(PyFrame_Type) X(PyWrapperDescr_Type) X(PyCMethod_New) X(PyDescr_NewMethod) \
    X(PyMethod_New) X(_PyFunction_Vectorcall) X(_PyObject_MakeTpCall) \
    X(PyGC_Enable)         /* since 3.10 */ \
    X(_Py_DecRefShared)    /* without the GIL */ \
    X(_Py_ForgetReference) /* with a longer object header, before 3.13 */
/* clang-format on */

struct name {
    const char *text;
    size_t length;
};

#define NAME(name) {#name, sizeof #name - 1},
#define ENUMERATOR(name) AT_##name,
static const struct name glue_names[] = {GLUE(NAME)}, landmark_names[] = {LANDMARKS(NAME)};
enum landmark { LANDMARKS(ENUMERATOR) LANDMARK_COUNT };

enum { MAX_RANGES = 512, RANGE_BUCKETS = 1 << 12, BUCKET_SHIFT = 12, LEAST_EVALUATION_SIZE = 8192 };

static const struct elf_view *view;
static uint64_t bias;

/* Only appended to. Most addresses are ruled out by their page's bucket. */
static struct range {
    uint64_t start, end;
    enum fold fold;
} ranges[MAX_RANGES];
static uint32_t range_count;
static uint16_t first_range[RANGE_BUCKETS], range_limit[RANGE_BUCKETS];

enum fold interpreter_fold_at(struct vm_place place) {
    size_t bucket = (place.address >> BUCKET_SHIFT) % RANGE_BUCKETS;
    if (place.module != interpreter.module)
        return FOLD_NONE;
    unsigned limit = __atomic_load_n(&range_limit[bucket], __ATOMIC_ACQUIRE);
    for (unsigned i = first_range[bucket]; i < limit; i++)
        if (place.address - ranges[i].start < ranges[i].end - ranges[i].start)
            return ranges[i].fold;
    return FOLD_NONE;
}

static bool is_folded(uint64_t address) {
    return interpreter_fold_at((struct vm_place){address, interpreter.module});
}

static void fold_range(struct range range) {
    if (range_count == MAX_RANGES || range.end - range.start - 1 >= 1 << 20 ||
        is_folded(range.start))
        return;
    ranges[range_count] = range;
    for (uint64_t page = range.start >> BUCKET_SHIFT; page <= range.end >> BUCKET_SHIFT; page++) {
        if (!range_limit[page % RANGE_BUCKETS])
            first_range[page % RANGE_BUCKETS] = range_count;
        __atomic_store_n(&range_limit[page % RANGE_BUCKETS], range_count + 1, __ATOMIC_RELEASE);
    }
    range_count++;
}

/* Empty outside the interpreter's functions. */
static struct range function_around(uint64_t address, enum fold fold) {
    uint64_t start, end;
    elf_function_around(view, address - bias, &start, &end);
    if (!start || end == UINT64_MAX || elf_in_stubs(view, address - bias))
        return (struct range){0};
    return (struct range){start + bias, end + bias, fold};
}

static void fold_function(uint64_t entry) {
    struct range function = function_around(entry, FOLD_GLUE);
    if (function.start == entry)
        fold_range(function);
}

void interpreter_follow_jump(uint64_t target, enum fold fold) {
    if (!is_folded(target) && view->bytes && elf_is_cold_part(view, target - bias))
        fold_range(function_around(target, fold));
}

static uint64_t word_at(uint64_t object, unsigned offset) {
    uint64_t word = 0;
    return object && isa_copy(&word, (void *)(object + offset), sizeof word) == sizeof word ? word
                                                                                            : 0;
}

/* Lists the functions that one calls, or else those whose addresses it takes. */
static unsigned list_mentions(uint64_t entry, bool called, uint64_t *found, unsigned capacity) {
    static struct isa_block block;
    struct range function = function_around(entry, FOLD_NONE);
    unsigned count = 0;
    for (uint64_t at = function.start; at < function.end; at += block.size) {
        size_t size = isa_copy(block.bytes, (void *)at, lesser(ISA_MAX_BYTES, function.end - at));
        if (isa_decode(&block, at, size) != ISA_DECODED)
            break;
        for (unsigned i = 0; i < block.count && count < capacity; i++) {
            uint64_t address = isa_named_address(&block.instructions[i]);
            bool is_transfer = block.instructions[i].traits->ending != ISA_END_NEXT;
            unsigned known = 0;
            while (address && known < count && found[known] != address)
                known++;
            if (address && known == count && is_transfer == called &&
                address - function.start >= function.end - function.start &&
                function_around(address, FOLD_NONE).start == address)
                found[count++] = address;
        }
    }
    return count;
}

static bool is_exported(uint64_t entry) {
    struct elf_symbols symbols = elf_symbols_of(view);
    while (symbols.count && symbols.items[symbols.count - 1].st_value != entry - bias)
        symbols.count--;
    return symbols.count;
}

/* Folds each unnamed function of at most that size that one calls, if it calls `target`. */
static void fold_between(uint64_t caller, uint64_t target, uint64_t largest) {
    static uint64_t callees[512], theirs[32];
    for (unsigned i = list_mentions(caller, true, callees, LENGTH_OF(callees)); i--;) {
        if (is_folded(callees[i]) ||
            function_around(callees[i], FOLD_NONE).end - callees[i] > largest)
            continue;
        for (unsigned j = list_mentions(callees[i], true, theirs, LENGTH_OF(theirs)); j--;)
            if (theirs[j] == target && !is_exported(callees[i]))
                fold_function(callees[i]);
    }
}

static void fold_unnamed_glue(const uint64_t at[LANDMARK_COUNT]) {
    uint64_t next_item = word_at(at[AT_PyGen_Type], TYPE_ITERNEXT), found[32];
    fold_function(next_item);
    fold_function(word_at(at[AT_PyType_Type], TYPE_CALL));
    fold_function(word_at(at[AT_PyCFunction_Type], TYPE_CALL));
    fold_function(word_at(at[AT_PyWrapperDescr_Type], TYPE_CALL));
    fold_function(word_at(at[AT_PyFrame_Type], TYPE_DEALLOC));
    if (interpreter.offsets.minor >= 10)
        fold_function(word_at(word_at(at[AT_PyGen_Type], TYPE_AS_ASYNC), ASYNC_SEND));
    /* These constructors pick the function through which their object will be called, so the
     * functions whose addresses they take are glue. */
    for (enum landmark maker = AT_PyCMethod_New; maker <= AT_PyMethod_New; maker++)
        for (unsigned i = list_mentions(at[maker], false, found, LENGTH_OF(found)); i--;)
            fold_function(found[i]);
    fold_between(at[AT__PyFunction_Vectorcall], interpreter.evaluate, UINT64_MAX);
    fold_between(next_item, interpreter.evaluate, UINT64_MAX);
    /* Copies of the inline function that calls any object, and small wrappers of it. */
    fold_between(interpreter.evaluate, at[AT__PyObject_MakeTpCall], 2048);
}

static int find_name(const struct name *names, int count, struct name wanted) {
    while (count-- && (names[count].length != wanted.length ||
                       memcmp(names[count].text, wanted.text, wanted.length) != 0))
        ;
    return count;
}

/* Compilers add suffixes such as ".cold" and ".constprop.0". */
static struct name stem_of(const char *name) {
    size_t length = 0;
    while (name[length] && name[length] != '.')
        length++;
    return (struct name){name, length};
}

/* A debug file has tens of thousands of names, and a few bytes of each rule most of them out. */
enum { SIEVE_SIZE = 1 << 12 };

static size_t sieve_index(struct name name) {
    const uint8_t *text = (const uint8_t *)name.text;
    return (text[0] + 31 * text[name.length / 2] + 67 * text[name.length - 1] + 211 * name.length) %
           SIEVE_SIZE;
}

static void fill_sieve(bool *sieve, const struct name *names, size_t count) {
    while (count--)
        sieve[sieve_index(names[count])] = true;
}

/* Every module comes through here, so this looks only at the names of large symbols. */
static bool has_evaluation_loop(const struct elf_symbols *symbols) {
    for (size_t i = 0; i < symbols->count; i++) {
        if (symbols->items[i].st_size < LEAST_EVALUATION_SIZE)
            continue;
        const char *name = elf_symbol_name(symbols, &symbols->items[i]);
        if (!strcmp(name, "_PyEval_EvalFrameDefault") || !strcmp(name, "PyEval_EvalFrameEx"))
            return true;
    }
    return false;
}

static void read_symbols(const struct elf_symbols *symbols, uint64_t at[LANDMARK_COUNT]) {
    bool sieve[SIEVE_SIZE] = {0};
    fill_sieve(sieve, glue_names, LENGTH_OF(glue_names));
    fill_sieve(sieve, landmark_names, LANDMARK_COUNT);
    for (const Elf64_Sym *symbol = symbols->items; symbol < symbols->items + symbols->count;
         symbol++) {
        if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC &&
            ELF64_ST_BIND(symbol->st_info) == STB_LOCAL)
            continue;
        struct name stem = stem_of(elf_symbol_name(symbols, symbol));
        if (!stem.length || !sieve[sieve_index(stem)])
            continue;
        struct range range = {symbol->st_value + bias, symbol->st_value + bias + symbol->st_size,
                              FOLD_GLUE};
        int landmark = find_name(landmark_names, LANDMARK_COUNT, stem);
        if (landmark >= 0 && !stem.text[stem.length])
            at[landmark] = range.start;
        if (landmark == AT__PyEval_EvalFrameDefault)
            range.fold = FOLD_EVALUATION;
        else if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC ||
                 find_name(glue_names, LENGTH_OF(glue_names), stem) < 0)
            continue;
        fold_range(range);
    }
}

static bool read_debug_file(uint64_t at[LANDMARK_COUNT]) {
    char path[128] = "/usr/lib/debug/.build-id/";
    const uint8_t *id;
    size_t id_size = elf_build_id(view, &id), length = strlen(path);
    for (size_t i = 0; i < id_size; i++)
        length += format(path + length, sizeof path - length, "%x%x%s", id[i] >> 4, id[i] & 15,
                         i + 1 == id_size ? ".debug"
                         : i              ? ""
                                          : "/");
    long fd = id_size ? SYSCALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (fd < 0)
        return false;
    long size = SYSCALL(lseek, fd, 0, SEEK_END), bytes = -EINVAL;
    if (size >= (long)sizeof(Elf64_Ehdr))
        bytes = SYSCALL(mmap, 0, size, PROT_READ, MAP_PRIVATE, fd, 0);
    SYSCALL(close, fd);
    if (failed(bytes))
        return false;
    struct elf_symbols symbols = elf_symbols_of(
        &(struct elf_view){.bytes = (void *)bytes, .size = size, .header = (void *)bytes});
    read_symbols(&symbols, at);
    system_release((void *)bytes, size);
    return symbols.count;
}

/* Returns the offsets for this version of CPython, or NULL after telling the user why there are
 * none. */
static const struct python_offsets *find_offsets(const uint64_t at[LANDMARK_COUNT]) {
    enum { RELEASE_CANDIDATE = 0xc };
    uint64_t version = word_at(at[AT_Py_Version], 0);
    unsigned major = version ? version >> 24 & 0xff : 3;
    unsigned minor = version                ? version >> 16 & 0xff
                     : at[AT_PyGC_Enable]   ? 10
                     : at[AT_PyCMethod_New] ? 9
                                            : 0;
    const char *oddity = at[AT__Py_DecRefShared]                    ? " without the GIL"
                         : at[AT__Py_ForgetReference] && minor < 13 ? " tracing references"
                         : version && (version >> 4 & 15) < RELEASE_CANDIDATE
                             ? " before its release"
                             : "";
    for (size_t i = 0; i < LENGTH_OF(python_offset_table); i++)
        if (major == 3 && minor == python_offset_table[i].minor && !*oddity)
            return &python_offset_table[i];
    char name[64] = "before 3.9", text[200];
    if (minor)
        format(name, sizeof name, "%u.%u%s", major, minor, oddity);
    format(text, sizeof text,
           "Python %s is profiled as native code; simprof knows the frames of CPython 3.%u to 3.%u",
           name, python_offset_table[0].minor,
           python_offset_table[LENGTH_OF(python_offset_table) - 1].minor);
    tool_notice(text);
    return NULL;
}

void tool_module_runs(uint32_t module, const struct elf_view *module_view, uint64_t module_bias) {
    if (!sim.settings->python || sim.frames == ISA_FRAMES_BARE || sim.follows_python)
        return;
    struct elf_symbols symbols = elf_symbols_of(module_view);
    if (!has_evaluation_loop(&symbols))
        return;
    view = module_view;
    bias = module_bias;
    interpreter.module = module;
    uint64_t at[LANDMARK_COUNT] = {0};
    bool has_all_names = symbols.is_full || read_debug_file(at);
    if (symbols.is_full || !has_all_names)
        read_symbols(&symbols, at);
    const struct python_offsets *offsets = find_offsets(at);
    interpreter.evaluate = at[AT__PyEval_EvalFrameDefault];
    interpreter.free_code = word_at(at[AT_PyCode_Type], TYPE_DEALLOC);
    if (!offsets || !interpreter.evaluate || !interpreter.free_code) {
        range_count = 0;
        memset(range_limit, 0, sizeof range_limit);
        return;
    }
    interpreter.offsets = *offsets;
    if (!has_all_names)
        fold_unnamed_glue(at);
    sim.record->header.python_function_count = 1;
    __atomic_store_n(&sim.follows_python, true, __ATOMIC_RELEASE);
}
