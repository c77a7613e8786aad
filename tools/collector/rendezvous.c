/* The thread behind the run's socket. It never waits for a client: a connection that has not
 * spoken yet joins the poll set. The socket is abstract, so anyone may connect; only the token or
 * the collector's own user gets an answer. */
#include "tools/collector/rendezvous.h"

#include "reports/base/memory.h"
#include "tools/collector/local_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MAX_SILENT = 256 };
enum { LAST_CALL_MS = 200 }; /* how long an ending thread waits for clients that it has accepted */
enum { POLL_STOP, POLL_LISTENER, POLL_FIRST_CLIENT };

struct rendezvous {
    struct run_files *files;
    void (*prepare)(void *context, const struct record_file *file);
    void *context;
    int listener, stop_fd, signal_fd;
    int spare_fd; /* given up to turn a client away when descriptors run out */
    pthread_t thread;
    bool has_thread;
    struct pollfd polled[POLL_FIRST_CLIENT + MAX_SILENT];
    size_t polled_count;

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t has_room;
    struct arrival arrivals[RENDEZVOUS_BACKLOG];
    size_t arrival_count;
    bool stopping;
};

/* Returns false if there is none and the thread is to end. Only this thread adds arrivals, so the
 * room stays. */
static bool wait_for_room(struct rendezvous *rendezvous) {
    pthread_mutex_lock(&rendezvous->lock);
    while (rendezvous->arrival_count == RENDEZVOUS_BACKLOG && !rendezvous->stopping)
        pthread_cond_wait(&rendezvous->has_room, &rendezvous->lock);
    bool has_room = rendezvous->arrival_count < RENDEZVOUS_BACKLOG;
    pthread_mutex_unlock(&rendezvous->lock);
    return has_room;
}

static void pass_on(struct rendezvous *rendezvous, struct arrival arrival) {
    pthread_mutex_lock(&rendezvous->lock);
    rendezvous->arrivals[rendezvous->arrival_count++] = arrival;
    pthread_mutex_unlock(&rendezvous->lock);
    eventfd_write(rendezvous->signal_fd, 1);
}

static void hand_out(struct rendezvous *rendezvous, const struct collector_request *request) {
    struct run_files *files = rendezvous->files;
    bool is_exec = request->header.kind == RENDEZVOUS_EXEC;
    struct arrival arrival = {0};
    int fds[LOCAL_SOCKET_MAX_FDS];
    size_t count = 0;
    fds[count++] = run_files_record(files, request->header.origin_id, is_exec, &arrival.file);
    if (fds[0] < 0)
        arrival.file.record = NULL;
    else
        rendezvous->prepare(rendezvous->context, &arrival.file);
    if (is_exec) {
        fds[count++] = run_files_reopen(files->runtime_fd, O_RDONLY);
        fds[count++] = run_files_reopen(files->decoder_fd, O_RDONLY);
    }
    for (size_t i = 0; i < count; i++)
        if (fds[i] < 0)
            arrival.error = -fds[i];
    pass_on(rendezvous, arrival); /* first, as the reply lets the record before this one end */
    if (!arrival.error)
        local_socket_reply(request->connection, "", 1, fds, count);
    for (size_t i = 0; i < count; i++)
        if (fds[i] >= 0)
            close(fds[i]);
}

/* Takes the same time wherever the tokens differ. */
static bool same_token(const uint8_t *first, const uint8_t *second) {
    unsigned difference = 0;
    for (size_t i = 0; i < RENDEZVOUS_TOKEN_SIZE; i++)
        difference |= first[i] ^ second[i];
    return difference == 0;
}

/* Returns false if the client has not spoken yet. Otherwise the connection is dealt with. */
static bool serve(struct rendezvous *rendezvous, int connection) {
    struct collector_request request = {.connection = connection};
    ssize_t size = recv(connection, request.bytes, sizeof request.bytes, MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN)
        return false;
    if (size >= (ssize_t)sizeof request.header && wait_for_room(rendezvous)) {
        struct ucred peer = local_socket_peer(connection);
        request.size = (size_t)size;
        request.pid = peer.pid;
        request.has_token = same_token(request.header.token, rendezvous->files->settings.token);
        if (request.header.kind == RENDEZVOUS_FORK || request.header.kind == RENDEZVOUS_EXEC) {
            if (request.has_token)
                hand_out(rendezvous, &request);
        } else if (request.header.kind == RENDEZVOUS_RUN_STATE) {
            if (request.has_token)
                local_socket_reply(connection, "", 1, &rendezvous->files->run_state.fd, 1);
        } else if (request.has_token || peer.uid == geteuid()) {
            struct collector_request *copy = memory_allocate(1, sizeof *copy);
            *copy = request;
            pass_on(rendezvous, (struct arrival){.request = copy});
            return true;
        }
    }
    close(connection);
    return true;
}

static void forget_client(struct rendezvous *rendezvous, size_t index) {
    struct pollfd *client = &rendezvous->polled[index];
    memmove(client, client + 1, (--rendezvous->polled_count - index) * sizeof *client);
}

/* A client left in the queue would wait for ever; one that is turned away goes on unrecorded. */
static void turn_away(struct rendezvous *rendezvous, int error) {
    close(rendezvous->spare_fd);
    int connection = accept4(rendezvous->listener, NULL, NULL, SOCK_CLOEXEC);
    if (connection >= 0)
        close(connection);
    rendezvous->spare_fd = eventfd(0, EFD_CLOEXEC);
    if (wait_for_room(rendezvous))
        pass_on(rendezvous, (struct arrival){.error = error});
}

static void accept_client(struct rendezvous *rendezvous) {
    int connection = accept4(rendezvous->listener, NULL, NULL, SOCK_CLOEXEC);
    if (connection < 0 && (errno == EMFILE || errno == ENFILE))
        turn_away(rendezvous, errno);
    if (connection < 0 || serve(rendezvous, connection))
        return;
    if (rendezvous->polled_count == POLL_FIRST_CLIENT + MAX_SILENT) {
        close(rendezvous->polled[POLL_FIRST_CLIENT].fd);
        forget_client(rendezvous, POLL_FIRST_CLIENT);
    }
    rendezvous->polled[rendezvous->polled_count++] = (struct pollfd){connection, POLLIN, 0};
}

static void serve_ready_clients(struct rendezvous *rendezvous) {
    for (size_t i = rendezvous->polled_count; i-- > POLL_FIRST_CLIENT;)
        if (rendezvous->polled[i].revents && serve(rendezvous, rendezvous->polled[i].fd))
            forget_client(rendezvous, i);
}

static void *serve_socket(void *argument) {
    struct rendezvous *rendezvous = argument;
    struct pollfd *polled = rendezvous->polled;
    polled[POLL_STOP] = (struct pollfd){rendezvous->stop_fd, POLLIN, 0};
    polled[POLL_LISTENER] = (struct pollfd){rendezvous->listener, POLLIN, 0};
    while (!polled[POLL_STOP].revents) {
        if (poll(polled, rendezvous->polled_count, -1) <= 0)
            continue;
        serve_ready_clients(rendezvous);
        if (polled[POLL_LISTENER].revents)
            accept_client(rendezvous);
    }
    while (rendezvous->polled_count > POLL_FIRST_CLIENT &&
           poll(polled + POLL_FIRST_CLIENT, rendezvous->polled_count - POLL_FIRST_CLIENT,
                LAST_CALL_MS) > 0)
        serve_ready_clients(rendezvous);
    return NULL;
}

struct rendezvous *rendezvous_open(struct run_files *files,
                                   void (*prepare)(void *context, const struct record_file *file),
                                   void *context) {
    struct rendezvous *rendezvous = memory_allocate(1, sizeof *rendezvous);
    rendezvous->files = files;
    rendezvous->prepare = prepare;
    rendezvous->context = context;
    rendezvous->polled_count = POLL_FIRST_CLIENT;
    pthread_mutex_init(&rendezvous->lock, NULL);
    pthread_cond_init(&rendezvous->has_room, NULL);
    rendezvous->stop_fd = eventfd(0, EFD_CLOEXEC);
    rendezvous->signal_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    rendezvous->spare_fd = eventfd(0, EFD_CLOEXEC);
    rendezvous->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (rendezvous->stop_fd >= 0 && rendezvous->signal_fd >= 0 && rendezvous->listener >= 0 &&
        local_socket_bind(rendezvous->listener, files->settings.socket_name) == 0 &&
        listen(rendezvous->listener, SOMAXCONN) == 0)
        return rendezvous;
    int error = errno;
    rendezvous_destroy(rendezvous);
    errno = error;
    return NULL;
}

int rendezvous_start(struct rendezvous *rendezvous) {
    int error = pthread_create(&rendezvous->thread, NULL, serve_socket, rendezvous);
    rendezvous->has_thread = error == 0;
    return -error;
}

int rendezvous_listener(const struct rendezvous *rendezvous) {
    return rendezvous->listener;
}

int rendezvous_signal_fd(const struct rendezvous *rendezvous) {
    return rendezvous->signal_fd;
}

size_t rendezvous_take(struct rendezvous *rendezvous, struct arrival arrivals[RENDEZVOUS_BACKLOG]) {
    eventfd_t ignored;
    eventfd_read(rendezvous->signal_fd, &ignored);
    pthread_mutex_lock(&rendezvous->lock);
    size_t count = rendezvous->arrival_count;
    memcpy(arrivals, rendezvous->arrivals, count * sizeof *arrivals);
    rendezvous->arrival_count = 0;
    pthread_cond_signal(&rendezvous->has_room);
    pthread_mutex_unlock(&rendezvous->lock);
    return count;
}

void rendezvous_pause(struct rendezvous *rendezvous) {
    if (!rendezvous->has_thread)
        return;
    pthread_mutex_lock(&rendezvous->lock);
    rendezvous->stopping = true;
    pthread_cond_signal(&rendezvous->has_room);
    pthread_mutex_unlock(&rendezvous->lock);
    eventfd_t count = 1;
    eventfd_write(rendezvous->stop_fd, count);
    pthread_join(rendezvous->thread, NULL);
    eventfd_read(rendezvous->stop_fd, &count);
    rendezvous->has_thread = rendezvous->stopping = false;
}

void rendezvous_stop(struct rendezvous *rendezvous) {
    rendezvous_pause(rendezvous);
    while (rendezvous->polled_count > POLL_FIRST_CLIENT)
        close(rendezvous->polled[--rendezvous->polled_count].fd);
    if (rendezvous->listener >= 0) {
        shutdown(rendezvous->listener, SHUT_RDWR); /* the group monitor has it open too */
        close(rendezvous->listener);
    }
    rendezvous->listener = -1;
}

void rendezvous_destroy(struct rendezvous *rendezvous) {
    rendezvous_stop(rendezvous);
    int fds[] = {rendezvous->stop_fd, rendezvous->signal_fd, rendezvous->spare_fd};
    for (size_t i = 0; i < sizeof fds / sizeof *fds; i++)
        if (fds[i] >= 0)
            close(fds[i]);
    free(rendezvous);
}
