/* Finds the keys that both ends of a pipe or a socket agree on, though they may be in different
 * processes. Runs in the dispatcher. */
#pragma once

#include "tools/sim/kernel/stamps.h"

enum descriptor_kind {
    DESCRIPTOR_UNKNOWN,
    DESCRIPTOR_FILE,   /* no thread of the run makes it ready */
    DESCRIPTOR_STREAM, /* a pipe or a socket */
    DESCRIPTOR_OTHER,  /* a terminal, an eventfd or the like, whose keys are only a guess */
};

struct descriptor_keys {
    uint32_t receives, sends; /* either may be 0 */
    uint32_t kind;
};

struct descriptor_keys descriptor_keys_of(const struct sim_thread *self, int fd);
/* The key for what is sent to a socket address in the guest's memory, or 0. */
uint32_t descriptor_key_of_address(uint64_t address, uint64_t size);

void descriptor_keys_forget(const struct sim_thread *self, unsigned first, unsigned last);
/* A connection may take a while, and until then the socket does not know its peer. */
void descriptor_keys_connected(const struct sim_thread *self, int fd, uint32_t peer_key);
void descriptor_keys_paired(const int fds[2]);

/* epoll tells which descriptor is ready only by the data that the guest has registered. The second
 * returns -1 if that is not known. */
void descriptor_note_epoll(int epoll_fd, uint64_t data, int fd);
int descriptor_in_epoll(int epoll_fd, uint64_t data);
