/* A run of the stand-in: what it knows about each process, and the files that it writes for it. */
#pragma once

#include "tools/regions/server.h"
#include "tools/valgrind/log.h"

/* Callgrind's events that are kept only as a total for each dump. */
enum extra_event { EXTRA_BUS, EXTRA_CALLS, EXTRA_CALL_TIME, EXTRA_CALL_CPU_TIME, EXTRA_COUNT };

struct process {
    uint32_t record_id, dump_count;
    bool is_finished;
    bool is_replaced; /* by an exec, after which Valgrind writes nothing for it */
    uint64_t extras_so_far[EXTRA_COUNT];
    uint64_t totals[PROFILE_MAX_EVENTS]; /* of its dumps */
};

struct session {
    struct valgrind_flags flags;
    struct profile profile;
    struct region_server server;
    ARRAY(struct process) processes;
    ARRAY(char *) started_files; /* those to append to */
    FILE *log;                   /* unless each message opens a file */
    int stream;                  /* the output, if it is a pipe or a device; or -1 */
    pid_t first_pid;
};

/* Creates the builder, with the events and notes that the flags call for. */
/* Expands %p and %q{VAR}, or ends simprof as Valgrind would. The name is allocated. */
char *session_file_name(const char *pattern, pid_t pid);

void session_prepare_profile(struct session *session);

/* Returns the name of the first file, allocated, or NULL. A NULL trigger means that it has ended.
 */
char *session_dump(struct session *session, struct process *process, const struct record_file *file,
                   const char *trigger);
void session_zero(const struct session *session, struct process *process,
                  const struct record_file *file);
void session_log_totals(struct session *session, const struct process *process, struct log log);

/* Release it with session_close_log. */
struct log session_open_log(struct session *session, pid_t pid);
void session_close_log(const struct session *session, struct log log);
