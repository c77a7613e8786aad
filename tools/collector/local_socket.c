/* Addresses and control messages; see local_socket.h. */
#include "tools/collector/local_socket.h"

#include <string.h>
#include <sys/un.h>

/* Returns its size. An abstract name follows a zero byte, and does not end in one. */
static socklen_t make_address(struct sockaddr_un *address, const char *name) {
    size_t length = strnlen(name, sizeof address->sun_path - 1);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path + 1, name, length);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
}

int local_socket_bind(int fd, const char *name) {
    struct sockaddr_un address;
    socklen_t size = make_address(&address, name);
    return bind(fd, (struct sockaddr *)&address, size);
}

int local_socket_connect(int fd, const char *name) {
    struct sockaddr_un address;
    socklen_t size = make_address(&address, name);
    return connect(fd, (struct sockaddr *)&address, size);
}

struct ucred local_socket_peer(int fd) {
    struct ucred peer = {.uid = (uid_t)-1};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer;
}

void local_socket_reply(int fd, const void *bytes, size_t size, const int *fds, size_t fd_count) {
    size_t fds_size = fd_count * sizeof *fds;
    union {
        char space[CMSG_SPACE(LOCAL_SOCKET_MAX_FDS * sizeof *fds)];
        struct cmsghdr header;
    } control = {{0}};
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)bytes, size}, .msg_iovlen = 1};
    if (fd_count) {
        control.header = (struct cmsghdr){CMSG_LEN(fds_size), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA(&control.header), fds, fds_size);
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(fds_size);
    }
    sendmsg(fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}
