/* The collector runs a command under the runtime and looks after its records.
 *
 *     struct collector *collector = collector_create(&guest, COLLECTOR_PARENT);
 *     collector_observe(collector, &observer);
 *     int status = collector_run(collector, command, &outcome);
 *     if (status != 0)
 *         return status;
 *     ... write the results ...
 *     collector_exit(&outcome);
 *
 * It hands a record to every process image in the tree, tells its observers as each one begins
 * and ends, prints the runtime's notices, and stands in for the guest towards signals. Observers
 * are called on the thread that called collector_run, and a slow one does not hold up the guest. */
#pragma once

#include "reports/record/tally.h"
#include "tools/collector/guest_options.h"

#include <sys/resource.h>
#include <sys/types.h>

/* A record's memfd has this name, followed by the name of the run's socket. */
#define COLLECTOR_RECORD_PREFIX "simprof:"

enum collector_role {
    /* The guest is a child, and the run ends with it. */
    COLLECTOR_PARENT,
    /* The same, but the caller gives up stdin, stdout and other inherited descriptors once the
     * guest has them, so that a pipe's other end sees when the guest closes it. */
    COLLECTOR_SILENT_PARENT,
    /* The guest takes over this process, and collector_run goes on in a detached one, until no
     * record is in use. The outcome has no wait status or usage. */
    COLLECTOR_DETACHED,
    /* The guest is running already; see collector_attend. Its outcome has no wait status or usage
     * either. */
    COLLECTOR_ATTACHED,
};

/* Who has made a request: a runtime of this run, or a command of the collector's own user. */
struct collector_client {
    uint32_t origin_id; /* the runtime's record, or 0 for a command */
    int connection;     /* -1 for a runtime that expects no descriptor */
};

/* A private copy of a request to the virtual PMU or about regions. Its sender is known, but its
 * contents are unchecked. */
struct collector_request {
    struct collector_client client;
    size_t size;
    union {
        struct channel_header header;
        unsigned char bytes[CHANNEL_MAX_REQUEST];
    };
};

/* Any function may be NULL. */
struct collector_observer {
    void *context;
    /* In the first process, just before its exec: the place to redirect its descriptors. */
    void (*before_exec)(void *context);
    void (*started)(void *context, pid_t guest);
    /* Before any process can see the record. The one function that may be called on another
     * thread, and that a fork or exec waits for. The pointer holds for this call only. */
    void (*prepare_record)(void *context, const struct record_file *file);
    /* The record may still be unused. The pointer holds until record_ended returns. */
    void (*record_added)(void *context, const struct record_file *file);
    /* Once for every record added. If it was never used, ran is false. */
    void (*record_ended)(void *context, const struct record_file *file, bool ran);
    /* The last record has ended, though its process may still be exiting. Not every run says so. */
    void (*counting_ended)(void *context);
    /* Every tick_ms since the start, without drift. */
    void (*tick)(void *context);
    unsigned tick_ms;
    /* Returns true to claim the request, and with it the duty to call collector_reply once. The
     * connection is closed afterwards, unless the observer takes it by setting it to -1. */
    bool (*request)(void *context, struct collector_request *request);
    /* Once for each distinct notice, even in a quiet run. */
    void (*notice)(void *context, const char *text);
    /* simprof is about to print a line, to stop with the guest, or to end the run. */
    void (*yield_terminal)(void *context);
    /* The collector is being destroyed, so the observer should free what it owns. */
    void (*destroy)(void *context);
};

struct collector_outcome {
    pid_t pid;
    int wait_status;
    struct rusage usage; /* of the guest and the children that it waited for */
    uint64_t elapsed_ns;
    bool interrupted; /* simprof was sent SIGINT, SIGTERM, SIGHUP or SIGQUIT */
};

struct collector;

/* A collector serves one run. It copies the options, which must be finished. */
struct collector *collector_create(const struct guest_options *guest, enum collector_role role);

/* Copies the observer. Observers are called in the order in which they were added. */
void collector_observe(struct collector *collector, const struct collector_observer *observer);

/* Runs the command to its end and returns 0, or prints why it could not and returns 125, 126 or
 * 127. Signals stay blocked afterwards, so that none can cut short the writing of results; other
 * threads of the caller must block them too. */
int collector_run(struct collector *collector, char *const *command,
                  struct collector_outcome *outcome);

/* Whoever puts the runtime into a running process, for COLLECTOR_ATTACHED. */
struct collector_attacher {
    void *context;
    pid_t pid;
    void (*begin)(void *context);
    bool (*is_over)(void *context, bool was_interrupted);
    /* Tells the processes to leave. The collector then waits a while for them to do so. */
    void (*let_go)(void *context);
    /* See collector_outer_id. It returns 0 for a thread that it cannot find. */
    pid_t (*outer_id)(void *context, pid_t id);
};

/* In place of collector_run. No signal is passed on to the guest. */
int collector_attend(struct collector *collector, const struct collector_attacher *attacher,
                     struct collector_outcome *outcome);
/* For the attacher. The second makes a record for the first process, or for the exec that another
 * record's process is about to make. It returns the process's descriptor, or a negative errno. */
const struct run_files *collector_files(const struct collector *collector);
int collector_add_record(struct collector *collector, uint32_t origin_id, uint32_t *id);

/* Unblocks signals again, dropping those that arrived after the guest's end. */
void collector_destroy(struct collector *collector);

/* Flushes stdio and ends simprof as the guest ended: with its status, or by its signal. */
_Noreturn void collector_exit(const struct collector_outcome *outcome);

/* The rest are for observers. */

/* The records that are added and have not ended, oldest first; NULL past the last. */
const struct record_file *collector_record(const struct collector *collector, size_t index);

/* Calls ready whenever the descriptor is readable or hung up, until it is unwatched. */
void collector_watch(struct collector *collector, int fd, void (*ready)(void *context, int fd),
                     void *context);
void collector_unwatch(struct collector *collector, int fd);

/* Answers a request, with a copy of the descriptor unless that is -1. */
void collector_reply(struct collector *collector, struct collector_client client, const void *bytes,
                     size_t size, int fd);

/* The name of the run's socket. */
const char *collector_socket_name(const struct collector *collector);

/* Records name processes and threads as the guest does. This gives simprof's ID for one, which
 * differs if it has attached to a process in another PID namespace. */
pid_t collector_outer_id(const struct collector *collector, pid_t id);

/* Sends a signal to the first process. */
void collector_signal(struct collector *collector, int number);

/* Gives a warning to the observers, and prints it unless the run is quiet. A repeat is dropped. */
__attribute__((format(printf, 2, 3))) void collector_notice(struct collector *collector,
                                                            const char *format, ...);
/* The same, but even a quiet run prints it: the result is not what the user asked for. */
__attribute__((format(printf, 2, 3))) void collector_warning(struct collector *collector,
                                                             const char *format, ...);
