/* Standard input and output for a command that is run many times and must do the same each time.
 *
 * The first run is live: it reads simprof's own input, which is recorded unless it can be rewound,
 * and its output goes to stderr. Later runs read the same bytes, and their output is dropped. They
 * still write to a pipe, since programs such as grep skip work when they see /dev/null. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <sys/types.h>

struct streams {
    int input;         /* what later runs read: simprof's input, or the recording */
    off_t input_start; /* -1 for a device, which is passed on as it is */
    bool must_record;
    bool is_live;
    int error; /* a negative errno once the recording is incomplete */

    /* These are open during a run. A descriptor that is not in use is -1. */
    int feed[2], output[2], stop[2];
    pthread_t pump;
};

/* Those that return an int give 0 or a negative errno. */
int streams_open(struct streams *streams);
void streams_close(struct streams *streams);

/* Gives the descriptors, all close-on-exec, that a run should have as 0, 1 and 2. */
int streams_begin(struct streams *streams, int fds[3]);
int streams_end(struct streams *streams);

/* Puts those descriptors in place. For a forked child: it takes no locks. */
void streams_redirect(const int fds[3]);
