/* The run's socket, through which commands such as `simprof control` and `stat -p` reach it. Its
 * name is abstract, so anyone may connect, but another user's connection is closed at once. A
 * command sends one request on each connection. All of this runs on the collector's thread. */
#include "tools/collector/internal.h"

#include "tools/collector/local_socket.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

static void read_request(void *context, int connection) {
    struct collector *collector = context;
    struct collector_request request = {.client = {0, connection}};
    ssize_t size = recv(connection, request.bytes, sizeof request.bytes, MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN)
        return;
    collector_unwatch(collector, connection);
    request.size = size < 0 ? 0 : (size_t)size;
    request.header.origin_id = 0;
    collector_take_arrivals(collector); /* the request may be about a process that is new */
    collector_offer_request(collector, &request);
}

/* A client left in the queue would wait for ever, so we give up a descriptor to refuse it. */
static void turn_away(struct listener *listener) {
    close(listener->spare_fd);
    int connection = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC);
    if (connection >= 0)
        close(connection);
    listener->spare_fd = eventfd(0, EFD_CLOEXEC);
}

static void accept_client(void *context, int fd) {
    struct collector *collector = context;
    int connection = accept4(fd, NULL, NULL, SOCK_CLOEXEC);
    if (connection < 0) {
        if (errno == EMFILE || errno == ENFILE)
            turn_away(&collector->listener);
    } else if (local_socket_peer_is_own_user(connection)) {
        collector_watch(collector, connection, read_request, collector);
    } else {
        close(connection);
    }
}

int listener_open(struct collector *collector) {
    struct listener *listener = &collector->listener;
    listener->spare_fd = eventfd(0, EFD_CLOEXEC);
    listener->fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener->fd < 0 ||
        local_socket_bind(listener->fd, collector->files.settings.socket_name) != 0 ||
        listen(listener->fd, SOMAXCONN) != 0)
        return -errno;
    collector_watch(collector, listener->fd, accept_client, collector);
    return 0;
}

void listener_close(struct collector *collector) {
    struct listener *listener = &collector->listener;
    for (size_t i = collector->watches.count; i-- > 0;) {
        struct watch watch = collector->watches.items[i];
        if (watch.ready == read_request) {
            collector_unwatch(collector, watch.fd);
            close(watch.fd);
        }
    }
    if (listener->fd >= 0) {
        collector_unwatch(collector, listener->fd);
        shutdown(listener->fd, SHUT_RDWR); /* the group monitor has it open too */
        close(listener->fd);
    }
    if (listener->spare_fd >= 0)
        close(listener->spare_fd);
    *listener = (struct listener){-1, -1};
}
