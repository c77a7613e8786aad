/* Asks the collector for descriptors. The socket is open only for the length of the question. */
#pragma once

#include "tools/protocol/settings.h"

#include <stdbool.h>
#include <stddef.h>

/* Returns a connected socket, or a negative errno. */
int rendezvous_connect(const char *socket_name);
struct rendezvous_request rendezvous_header(enum rendezvous_kind kind);
/* Sends a request and receives a reply of just this size. Returns how many descriptors came with
 * it, of the three or fewer that there is room for, or -1. */
int rendezvous_exchange(int connection, const void *request, size_t request_size, void *reply,
                        size_t reply_size, int *descriptors, unsigned room);
/* Returns false, holding nothing, unless all of them came. They are close-on-exec. */
bool rendezvous_ask(enum rendezvous_kind kind, int *descriptors, unsigned count);
