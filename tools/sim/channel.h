/* The runtime's end of the channel to the collector (tools/protocol/channel.h).
 *
 * A request fails if the collector refuses it, if the process has no record, or if the run is over.
 * The caller then carries on without what it asked for. */
#pragma once

#include "tools/protocol/channel.h"

#include <stdbool.h>
#include <stddef.h>

struct channel_exchange {
    const void *request; /* it starts with a struct channel_header */
    size_t request_size;
    void *reply;
    size_t reply_size;
    const int *attachment; /* a descriptor to send over the connection, or NULL */
    int descriptors[CHANNEL_MAX_DESCRIPTORS]; /* those that came, which are close-on-exec */
    unsigned descriptor_count;
};

/* Maps the doorbell. Returns false if there is no memory for it. */
bool channel_init(int doorbell_fd);
void channel_reset_in_child(void);

/* Returns 0 once a reply of just the expected size has come, or else -ENOTCONN. */
long channel_ask(struct channel_exchange *exchange);

/* Says that the record is complete, and does not wait. No request may follow. */
void channel_announce_exit(void);

/* Like channel_ask, over a new connection to the collector, so the reply can carry descriptors.
 * Returns the connection, which has the lowest free number, or a negative errno. If `inode` is not
 * NULL, it points into the request, and receives the connection's inode before the request is sent.
 */
long channel_ask_connected(struct channel_exchange *exchange, uint64_t *inode);

/* Returns false, holding nothing, unless exactly this many descriptors came. */
bool channel_ask_for_descriptors(enum channel_kind kind, int *descriptors, unsigned count);
