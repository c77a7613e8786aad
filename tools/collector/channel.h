/* The collector's end of the channel (tools/protocol/channel.h): it watches the records' mailboxes.
 *
 * Every fork and exec in the guest waits for a new record, so one thread does nothing but serve
 * the mailboxes. It passes each new record, and each request that it cannot answer itself, to the
 * collector's thread. If that one falls behind, forks wait, which bounds the memory that finished
 * records hold. */
#pragma once

#include "tools/collector/run_files.h"

/* What the channel's thread passes on. One of the three is set. */
struct arrival {
    struct record_file file;           /* a new record, if file.record is set */
    struct collector_request *request; /* an allocated request */
    int error;                         /* why a process got no record */
};

enum { CHANNEL_BACKLOG = 32 };

struct channel;

/* `prepare` is called for each new record before any process can see it. Sets errno and returns
 * NULL on failure. */
struct channel *channel_open(struct run_files *files,
                             void (*prepare)(void *context, const struct record_file *file),
                             void *context);

/* Serves this record's mailbox until it is forgotten, which must happen before it is closed. The
 * channel adds the records that it makes itself. */
void channel_add_record(struct channel *channel, uint32_t id, const struct record_file *file);
void channel_forget_record(struct channel *channel, const struct record_file *file);

/* Starts the thread, which owns the run's files from here on. Returns 0 or a negative errno. */
int channel_start(struct channel *channel);

/* Ends the thread between requests, until it is started again. New requests wait meanwhile. Returns
 * the doorbell's count of rings, up to which all requests have been taken. */
uint32_t channel_pause(struct channel *channel);

/* This descriptor is readable while arrivals wait. */
int channel_signal_fd(const struct channel *channel);

/* Takes all arrivals that wait, and returns their number. */
size_t channel_take(struct channel *channel, struct arrival arrivals[CHANNEL_BACKLOG]);

/* Answers a runtime's request, unless its record has ended. Either thread may call it. */
void channel_reply(struct channel *channel, struct collector_client client, const void *bytes,
                   size_t size, const int *fds, size_t fd_count);

void channel_destroy(struct channel *channel);
