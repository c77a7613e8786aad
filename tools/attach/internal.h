/* What the steps of one attach share. They run on a thread of their own, the injector. When that
 * ends, the kernel lets go of all that it traces, just as it does if simprof is killed. So a step
 * that fails has nothing to undo: it gives its reason, and returns false. */
#pragma once

#include "isa/host/injection.h"
#include "reports/perf_data/unwind.h"
#include "tools/attach/process.h"
#include "vm/attach/plan.h"

#define ARENA_ALIGNMENT (UINT64_C(1) << 30)

/* Memory without a file has one too, with an empty path or a label such as "[vdso]". */
struct mapped_file {
    char *path;
    uint64_t inode;
    int fd; /* -1 unless it is an ELF file that can be opened */
};

struct code_mapping {
    struct perf_mapping place; /* its path is the file's */
    struct mapped_file *file;
    bool is_writable, is_shared;
};

struct traced_thread {
    pid_t tid;
    bool is_stopped;
    struct injection_sighting sighting;
    struct native_thread native;
};

/* A pipe that simprof holds both ends of. It has the kernel send ATTACH_WAKE_SIGNAL to a process
 * when it is written to, or when simprof ends in whatever way. */
struct wake_pipe {
    int ends[2]; /* -1 unless it is armed */
};

struct attempt {
    pid_t pid;
    int runtime_fd, descriptors[ATTACH_DESCRIPTORS];
    char *failure; /* completes "cannot attach to PID: " */
    char *remark;  /* for the user, even after a success */
    bool may_succeed_later;
    struct wake_pipe wake;

    ARRAY(struct traced_thread) threads;
    ARRAY(struct mapped_file *) files;
    ARRAY(struct code_mapping *) known_mappings; /* all that were ever seen */
    ARRAY(struct code_mapping *) mappings;       /* the present ones, by address */
    uint64_t gap_start, gap_size;                /* the largest free range of addresses */
    struct unwinder unwinder;
    ARRAY(uint64_t) checked_filters; /* their digests */
};

/* obstacles.c */

#define OBSTACLE_32_BIT "it is a 32-bit program, which simprof cannot run; use a 64-bit build"
#define OBSTACLE_RSEQ \
    "uses restartable sequences (rseq), which would not stay atomic; start it under simprof"

/* Sets the failure, unless there is one already, and returns false. */
__attribute__((format(printf, 2, 3))) bool attempt_fail(struct attempt *attempt, const char *format,
                                                        ...);
/* Says why the kernel has refused to let simprof trace the thread, and returns false. */
bool obstacles_explain_refusal(struct attempt *attempt, pid_t tid, int error);
/* The first needs no ptrace. The second is for a stopped thread. */
bool obstacles_check_process(struct attempt *attempt, pid_t tid);
bool obstacles_check_thread(struct attempt *attempt, const struct traced_thread *thread);

/* seccomp.c */

bool seccomp_check(struct attempt *attempt, pid_t tid);

/* survey.c */

/* Finds the process's code, and opens its files. It is done once while the process still runs, so
 * that little is left to do when it is done again. */
bool survey_take(struct attempt *attempt, pid_t tid);
bool survey_is_vdso(const struct code_mapping *mapping);
const struct code_mapping *survey_find(const struct attempt *attempt, uint64_t address);
/* Returns an address with room for so many bytes of code that nothing uses, or 0. */
uint64_t survey_find_padding(const struct attempt *attempt, pid_t tid, size_t size);
void survey_free(struct attempt *attempt);

/* tracing.c */

/* Stops all threads, and reads their registers. */
bool tracing_stop_all(struct attempt *attempt);
/* The first starts to trace a thread that is about to make an exec. The second waits until that has
 * succeeded, and then the process is as tracing_stop_all leaves it. It gives up without a failure
 * if the process ends, or once the flag is set. */
bool tracing_expect_exec(struct attempt *attempt, pid_t tid);
bool tracing_await_exec(struct attempt *attempt, const _Atomic bool *is_called_off);
/* Lets a stopped thread run until it has made a system call, and gives that call's result. */
bool tracing_run_call(struct attempt *attempt, pid_t tid, int64_t *result);

/* callers.c */

typedef ARRAY(struct attach_call) open_calls;
/* Appends those of a stopped thread. */
void callers_find(struct attempt *attempt, const struct traced_thread *thread, open_calls *calls);

/* inject.c */

/* Puts the runtime into the stopped process, and lets all threads go on in it. */
bool inject_runtime(struct attempt *attempt);

/* wake_pipe.c */

#define WAKE_PIPE_UNARMED ((struct wake_pipe){{-1, -1}})
bool wake_pipe_arm(struct wake_pipe *wake, pid_t pid);
void wake_pipe_fire(const struct wake_pipe *wake);
/* Closes it without a signal. */
void wake_pipe_disarm(struct wake_pipe *wake);
