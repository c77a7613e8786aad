/* Unix sockets with abstract names, which leave no file behind. */
#pragma once

#include <stddef.h>
#include <sys/socket.h>

enum { LOCAL_SOCKET_MAX_FDS = 3 };

/* As bind and connect. */
int local_socket_bind(int fd, const char *name);
int local_socket_connect(int fd, const char *name);

/* The uid is -1 if the peer is unknown. */
struct ucred local_socket_peer(int fd);

/* Sends a packet with copies of the descriptors, unless the peer has gone or is not reading. */
void local_socket_reply(int fd, const void *bytes, size_t size, const int *fds, size_t fd_count);
