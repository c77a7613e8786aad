/* Serves the socket on which runtimes ask for records.
 *
 * Every fork and exec in the guest waits for the answer, so a thread does nothing else. It passes
 * each new record, and each request that is not its own, to the collector's thread. If that one
 * falls behind, forks wait, which bounds the memory that finished records hold. */
#pragma once

#include "tools/collector/run_files.h"

struct arrival {
    struct record_file file;           /* a new record, if file.record is set */
    struct collector_request *request; /* or an allocated request */
    int error;                         /* or why a process got no record */
};

struct rendezvous;

/* Starts listening. Sets errno and returns NULL on failure. */
struct rendezvous *rendezvous_open(struct run_files *files,
                                   void (*prepare)(void *context, const struct record_file *file),
                                   void *context);

/* Starts the thread, which owns the files from here on. Returns 0 or a negative errno. */
int rendezvous_start(struct rendezvous *rendezvous);

/* Ends the thread between requests, until it is started again. New clients wait meanwhile. */
void rendezvous_pause(struct rendezvous *rendezvous);

int rendezvous_listener(const struct rendezvous *rendezvous);

/* Readable while arrivals wait. */
int rendezvous_signal_fd(const struct rendezvous *rendezvous);

enum { RENDEZVOUS_BACKLOG = 32 };

/* Takes all that wait, and returns their number. */
size_t rendezvous_take(struct rendezvous *rendezvous, struct arrival arrivals[RENDEZVOUS_BACKLOG]);

/* Ends the thread and closes the socket. Arrivals can still be taken. */
void rendezvous_stop(struct rendezvous *rendezvous);
void rendezvous_destroy(struct rendezvous *rendezvous);
