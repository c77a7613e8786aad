/* The parts of a jitdump file that name code. A JIT writes jit-PID.dump for perf: a header, and
 * then a record for each event. The runtime and the reports both read it. */
#pragma once

#include <stdint.h>

#define JITDUMP_PREFIX "jit-"
#define JITDUMP_SUFFIX ".dump"

enum { JITDUMP_MAGIC = 0x4a695444 }; /* "JiTD" */

/* The start of the file's header. */
struct jitdump_header {
    uint32_t magic, version;
    uint32_t size; /* of the whole header */
    uint32_t machine;
};

enum jitdump_kind { JITDUMP_LOAD, JITDUMP_MOVE };

struct jitdump_record {
    uint32_t kind;
    uint32_t size; /* of the whole record */
    uint64_t time;
};

/* The name follows, with a zero byte, and then the code. */
struct jitdump_load {
    struct jitdump_record record;
    uint32_t pid, tid;
    uint64_t mapped_at, address, code_size;
    uint64_t number; /* by which a move refers to it */
};

struct jitdump_move {
    struct jitdump_record record;
    uint32_t pid, tid;
    uint64_t mapped_at, old_address, address, code_size, number;
};
