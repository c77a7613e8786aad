/* What a runtime that has just been exec'd needs in order to start its guest.
 *
 * The runtime is exec'd with the guest's own arguments and environment, so this travels out of
 * band, in a file called the handoff. The new runtime tells the handoff from the guest's own
 * descriptors by its file position, which is launch_mark() of the process. Neither it nor the
 * descriptors that it names are close-on-exec. The runtime closes them all before the guest runs.
 *
 * The exec is execveat(fd, "", AT_EMPTY_PATH). The security module TOMOYO, which Debian turns on,
 * looks up /dev/fd/N for that, and in older kernels fails the exec with ENOENT if there is no
 * /dev/fd. The second try names fd in LAUNCH_OTHER_FOLDER. */
#pragma once

#include <stdint.h>

enum { LAUNCH_PATH_SIZE = 4096 };

#define LAUNCH_OTHER_FOLDER "/proc/thread-self/fd/" /* a thread can have descriptors of its own */

/* It lies past the end of any real file. With the pid in it, an inherited handoff never matches. */
static inline int64_t launch_mark(long pid) {
    return INT64_C(0x53494d5000000000) + pid;
}

/* How the notice of a runtime that gives up later begins. These are errors, which -q does not
 * hide. */
#define FAILURE_NOTICE "internal failure: "
#define LIMIT_NOTICE "stopped at a known limit: "

enum launch_failure {
    LAUNCH_OK,
    LAUNCH_ERRNO,          /* the command itself: see error */
    LAUNCH_NO_INTERPRETER, /* culprit, named by "#!" or PT_INTERP, failed with error */
    LAUNCH_NOT_EXECUTABLE, /* neither ELF nor script */
    LAUNCH_32_BIT,
    LAUNCH_FOREIGN, /* ELF for another architecture */
    LAUNCH_DAMAGED, /* truncated or malformed ELF */
    LAUNCH_RUNTIME, /* the runtime could not set itself up: culprit says what, error says why */
};

/* The limits that are the guest's alone: see limits.h. */
enum { LAUNCH_ADDRESS_SPACE, LAUNCH_DATA, LAUNCH_LIMITS };
struct launch_limit {
    uint64_t soft, hard;
};

/* Where processes keep their translations; see vm/snapshot/snapshot.h. */
struct snapshot_folder {
    uint64_t largest_file; /* 0 if they keep none */
    uint64_t device, inode;
    /* Files with different seeds lie side by side, and one with another key is replaced. */
    uint64_t name_seed, key;
    char path[1024];
};

struct launch {
    int32_t decoder_fd;       /* the instruction decoder's shared library, or -1 */
    int32_t program_fd;       /* -1 in the first launch of a run: the runtime then resolves path */
    uint64_t ignored_signals; /* those that the kernel could not carry over */
    uint64_t random_seed, elapsed_ns; /* how far a repeatable run has got */
    uint32_t has_record_locks;        /* see descriptors.h */
    uint32_t task;                    /* and this process's place in it */
    uint32_t restarts;                /* see start_over */
    struct launch_limit limits[LAUNCH_LIMITS];
    char path[LAUNCH_PATH_SIZE]; /* as it was given to exec */
    char root[LAUNCH_PATH_SIZE]; /* see file_names.h */

    /* Written by a runtime that gives up; it then exits without printing anything. */
    uint32_t failure; /* enum launch_failure */
    int32_t error;
    char culprit[LAUNCH_PATH_SIZE];
};
