/* What `stat` and `record` share when they watch processes that are already running: the list of
 * targets, and waiting until the watch is over. Every mistake ends simprof with a message. */
#pragma once

#include "reports/base/array.h"
#include "tools/base/options.h"
#include "tools/protocol/settings.h"

#include <sys/types.h>

struct target {
    pid_t id;
    bool is_process;                     /* with all its threads, or one thread alone */
    char socket_name[CHANNEL_NAME_SIZE]; /* of the run that it is in, or empty */
};

struct attachment {
    ARRAY(struct target) targets;
    pid_t timer; /* the command whose end is the watch's, or 0 */
    int signal_fd;
    int status; /* of that command, as a shell would give it */
};

/* Takes the current option if it is -p, -t or -a. */
bool attachment_option(struct options *options, struct attachment *attachment);

/* Takes over the signals that end a watch, and starts the command, natively, if there is one. */
void attachment_start(struct attachment *attachment, char *const *command);

/* Waits until a time on the monotonic clock. Returns false as soon as the watch is over: by a
 * signal, by the command's end, or because no target is left. */
bool attachment_wait(struct attachment *attachment, uint64_t deadline_ns);

/* Ends the command if it still runs, and returns the exit status. */
int attachment_finish(struct attachment *attachment);
