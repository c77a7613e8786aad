/* What simprof tells a runtime that it has put into a running process. The plan lies in the arena,
 * after the runtime's image, and its addresses are the process's. The exchange goes like this:
 *
 *  1. The first thread makes a pair of sockets, and simprof takes a copy of the second.
 *  2. simprof sends the descriptors of enum attach_descriptor in one packet, and then one packet
 *     for each mapping that has a file.
 *  3. The runtime prepares all that can fail, and answers with a struct attach_answer.
 *  4. simprof sends the other threads to the gate, opens it, and sends a last byte.
 *
 * If the socket is closed while the gate is not open, the runtime removes itself. */
#pragma once

#include "isa/native.h"

#include <signal.h>

/* Tells a process to leave. It is ignored by default, so it does no harm if it comes too late. */
enum { ATTACH_WAKE_SIGNAL = SIGURG };
enum { ATTACH_GATE_OPEN = 0x6e65706f };
enum attach_descriptor { ATTACH_RECORD, ATTACH_DOORBELL, ATTACH_DECODER, ATTACH_DESCRIPTORS };
enum { ATTACH_DESCRIPTORS_SENT = ATTACH_DECODER + SIMPROF_HAS_DECODER_LIBRARY };

/* A call that is open in a thread. */
struct attach_call {
    uint64_t address;       /* somewhere in the called function */
    uint64_t stack_pointer; /* after its return */
    uint64_t return_address;
    uint64_t interrupted; /* if the function handles a signal, where that came; otherwise 0 */
};

struct attach_thread {
    uint64_t stack_top, thread; /* the runtime sets these two */
    struct native_thread native;
    uint64_t calls, call_count; /* the innermost is first */
};

/* An executable mapping. */
struct attach_mapping {
    uint64_t start, end, file_offset;
    uint64_t path;
    bool has_file, is_vdso, is_writable, is_shared;
};

struct attach_plan {
    uint32_t gate;
    int32_t sockets[2];
    uint64_t arena, arena_size, used_size, page_size;
    struct native_exits exits;
    uint64_t threads, thread_count; /* the first starts the runtime */
    uint64_t mappings, mapping_count;
    uint64_t program, arguments, environment; /* as for exec */
};

struct attach_answer {
    uint64_t thread_entry; /* the function beyond the gate, or 0 after a failure */
    int32_t error;
    char failure[252];
};
