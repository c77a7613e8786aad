/* The thread behind the mailboxes. It sleeps on the doorbell, and then looks into every mailbox for
 * a request with a new number. The guest can write a mailbox at any moment, so a request is copied
 * before it is looked at, and all that must be remembered about it is kept here. */
#include "tools/collector/channel.h"

#include "reports/base/array.h"
#include "reports/base/check.h"
#include "tools/collector/doorbell.h"
#include "tools/collector/local_socket.h"
#include "tools/collector/other_network.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

struct served_record {
    uint32_t id;
    int fd;
    struct mailbox *mailbox;
    uint32_t taken; /* the number of the last request that was copied out */
    bool awaits_reply;
    int call_back; /* a connection that the runtime has not confirmed yet, or -1 */
};

struct channel {
    struct run_files *files;
    void (*prepare)(void *context, const struct record_file *file);
    void *context;
    int signal_fd;
    pthread_t thread;
    bool has_thread;
    uint32_t rings_heard;

    pthread_mutex_t lock; /* for the rest, and it keeps a mailbox mapped while it is used */
    pthread_cond_t has_room;
    ARRAY(struct served_record) records;
    size_t next_to_serve; /* records take turns, so that a busy one cannot starve the others */
    struct arrival arrivals[CHANNEL_BACKLOG];
    size_t arrival_count;
    bool is_stopping;
};

static struct served_record *record_with_id(struct channel *channel, uint32_t id) {
    ARRAY_EACH (struct served_record, record, &channel->records) {
        if (record->id == id)
            return record;
    }
    return NULL;
}

static void drop_call_back(struct served_record *record) {
    if (record->call_back >= 0)
        close(record->call_back);
    record->call_back = -1;
}

void channel_add_record(struct channel *channel, uint32_t id, const struct record_file *file) {
    struct mailbox *mailbox = &handoff_of(file->record->settings)->mailbox;
    pthread_mutex_lock(&channel->lock);
    ARRAY_PUSH(
        &channel->records,
        (struct served_record){.id = id, .fd = file->fd, .mailbox = mailbox, .call_back = -1});
    pthread_mutex_unlock(&channel->lock);
}

void channel_forget_record(struct channel *channel, const struct record_file *file) {
    pthread_mutex_lock(&channel->lock);
    ARRAY_EACH (struct served_record, record, &channel->records) {
        if (record->mailbox == &handoff_of(file->record->settings)->mailbox) {
            drop_call_back(record);
            *record = channel->records.items[--channel->records.count];
            break;
        }
    }
    pthread_mutex_unlock(&channel->lock);
}

/* Replies */

static void announce_reply(const struct served_record *record) {
    __atomic_store_n(&record->mailbox->answered, record->taken, __ATOMIC_RELEASE);
    doorbell_wake(&record->mailbox->answered);
}

void channel_reply(struct channel *channel, struct collector_client client, const void *bytes,
                   size_t size, const int *fds, size_t fd_count) {
    CHECK(client.origin_id != 0 && size <= CHANNEL_MAX_REPLY);
    if (client.connection < 0)
        fd_count = 0;
    if (fd_count)
        local_socket_send(client.connection, "", 1, fds, fd_count);
    pthread_mutex_lock(&channel->lock);
    struct served_record *record = record_with_id(channel, client.origin_id);
    if (record) {
        memcpy(record->mailbox->reply, bytes, size);
        record->mailbox->reply_size = (uint32_t)size;
        record->mailbox->descriptor_count = (uint32_t)fd_count;
        record->awaits_reply = false;
        announce_reply(record);
    }
    pthread_mutex_unlock(&channel->lock);
}

static void refuse(struct channel *channel, const struct collector_request *request) {
    channel_reply(channel, request->client, "", 0, NULL, 0);
}

/* Requests that this thread answers */

/* take_request has made sure of the room, and only this thread adds arrivals. */
static void pass_on(struct channel *channel, struct arrival arrival) {
    pthread_mutex_lock(&channel->lock);
    channel->arrivals[channel->arrival_count++] = arrival;
    pthread_mutex_unlock(&channel->lock);
    eventfd_write(channel->signal_fd, 1);
}

/* A guest must not be able to make us connect to the sockets of other programs. */
static bool is_call_back_name(const struct channel *channel, const char *name) {
    const char *run = channel->files->settings.socket_name;
    return !strncmp(name, run, strlen(run)) && name[strlen(run)] == CHANNEL_CALL_BACK_MARK;
}

/* Returns 0 if the record has ended. */
static ino_t record_inode(struct channel *channel, uint32_t id) {
    struct stat status = {0};
    pthread_mutex_lock(&channel->lock);
    const struct served_record *record = record_with_id(channel, id);
    if (record)
        fstat(record->fd, &status);
    pthread_mutex_unlock(&channel->lock);
    return status.st_ino;
}

static void call_back(struct channel *channel, const struct collector_request *packet) {
    struct call_back_request request;
    memcpy(&request, packet->bytes, sizeof request);
    request.name[sizeof request.name - 1] = 0;
    uint8_t password[CHANNEL_PASSWORD_SIZE];
    int fd = -EINVAL;
    if (is_call_back_name(channel, request.name) && getrandom(password, sizeof password, 0) > 0)
        fd = local_socket_connect(request.name, SOCK_NONBLOCK, NULL);
    if (fd == -ECONNREFUSED)
        fd = other_network_connect(record_inode(channel, packet->client.origin_id), request.name);
    if (fd < 0) {
        if (fd == -EMFILE || fd == -ENFILE)
            pass_on(channel, (struct arrival){.error = -fd});
        refuse(channel, packet);
        return;
    }
    local_socket_send(fd, password, sizeof password, NULL, 0);
    pthread_mutex_lock(&channel->lock);
    struct served_record *record = record_with_id(channel, packet->client.origin_id);
    if (record)
        record->call_back = fd;
    else
        close(fd);
    pthread_mutex_unlock(&channel->lock);
    channel_reply(channel, packet->client, password, sizeof password, NULL, 0);
}

static void hand_out_record(struct channel *channel, const struct collector_request *request) {
    struct run_files *files = channel->files;
    bool is_exec = request->header.kind == CHANNEL_EXEC;
    struct arrival arrival = {0};
    int fds[EXEC_DESCRIPTORS];
    size_t count = is_exec ? EXEC_DESCRIPTORS_SENT : 1;
    fds[EXEC_RECORD] = run_files_record(files, request->client.origin_id, is_exec, &arrival.file);
    if (fds[EXEC_RECORD] < 0) {
        arrival.file.record = NULL;
    } else {
        channel->prepare(channel->context, &arrival.file);
        channel_add_record(channel, arrival.file.id, &arrival.file);
    }
    if (is_exec) {
        fds[EXEC_RUNTIME] = run_files_reopen(files->runtime_fd, O_RDONLY);
        if (SIMPROF_HAS_DECODER_LIBRARY)
            fds[EXEC_DECODER] = run_files_reopen(files->decoder_fd, O_RDONLY);
        fds[EXEC_DOORBELL] = run_files_reopen(files->doorbell_fd, O_RDWR);
    }
    for (size_t i = 0; i < count; i++)
        if (fds[i] < 0)
            arrival.error = -fds[i];
    /* The reply lets the asker's record end, and observers must hear of its successor first. */
    pass_on(channel, arrival);
    if (arrival.error)
        refuse(channel, request);
    else
        channel_reply(channel, request->client, "", 1, fds, count);
    for (size_t i = 0; i < count; i++)
        if (fds[i] >= 0)
            close(fds[i]);
}

static void serve(struct channel *channel, const struct collector_request *request) {
    uint32_t kind = request->header.kind;
    bool is_connected = request->client.connection >= 0;
    int run_state = channel->files->run_state.fd;
    if (kind == CHANNEL_PMU || kind == CHANNEL_REGION || kind == CHANNEL_ATTACH ||
        kind == CHANNEL_EXIT) {
        struct collector_request *copy = memory_allocate(1, sizeof *copy);
        *copy = *request;
        pass_on(channel, (struct arrival){.request = copy});
        return;
    }
    if (kind == CHANNEL_CALL_BACK && request->size == sizeof(struct call_back_request))
        call_back(channel, request);
    else if ((kind == CHANNEL_FORK || kind == CHANNEL_EXEC) && is_connected)
        hand_out_record(channel, request);
    else if (kind == CHANNEL_RUN_STATE && run_state >= 0)
        channel_reply(channel, request->client, "", 1, &run_state, 1);
    else
        refuse(channel, request);
    if (is_connected)
        close(request->client.connection);
}

/* The thread */

/* With the lock. Returns false if the mailbox holds nothing new. */
static bool copy_request(struct served_record *record, struct collector_request *request) {
    struct mailbox *mailbox = record->mailbox;
    uint32_t asked = __atomic_load_n(&mailbox->asked, __ATOMIC_ACQUIRE);
    if (record->awaits_reply)
        return false;
    if (asked == record->taken) {
        if (__atomic_load_n(&mailbox->answered, __ATOMIC_RELAXED) != asked)
            announce_reply(record); /* a stray store has hit it */
        return false;
    }
    record->taken = asked;
    record->awaits_reply = true;
    size_t size = __atomic_load_n(&mailbox->request_size, __ATOMIC_RELAXED);
    request->size = size < sizeof request->bytes ? size : sizeof request->bytes;
    memcpy(&request->header, mailbox->request, sizeof request->header);
    memcpy(request->bytes, mailbox->request, request->size);
    request->header.origin_id = record->id;
    request->client = (struct collector_client){record->id, -1};
    if (__atomic_load_n(&mailbox->uses_call_back, __ATOMIC_RELAXED)) {
        request->client.connection = record->call_back;
        record->call_back = -1;
    }
    drop_call_back(record);
    return true;
}

/* Waits for room among the arrivals, and copies out the next request, if there is one. */
static bool take_request(struct channel *channel, struct collector_request *request) {
    pthread_mutex_lock(&channel->lock);
    while (channel->arrival_count == CHANNEL_BACKLOG && !channel->is_stopping)
        pthread_cond_wait(&channel->has_room, &channel->lock);
    bool is_found = false;
    size_t count = channel->is_stopping ? 0 : channel->records.count;
    for (size_t i = 0; i < count && !is_found; i++)
        is_found = copy_request(&channel->records.items[channel->next_to_serve++ % count], request);
    pthread_mutex_unlock(&channel->lock);
    return is_found;
}

static void *serve_mailboxes(void *argument) {
    struct channel *channel = argument;
    struct doorbell *doorbell = channel->files->doorbell;
    for (struct collector_request request;;) {
        uint32_t rings = doorbell_rings(doorbell);
        while (take_request(channel, &request))
            serve(channel, &request);
        if (__atomic_load_n(&channel->is_stopping, __ATOMIC_ACQUIRE))
            return NULL;
        channel->rings_heard = rings;
        doorbell_wait(doorbell, rings);
    }
}

struct channel *channel_open(struct run_files *files,
                             void (*prepare)(void *context, const struct record_file *file),
                             void *context) {
    int signal_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (signal_fd < 0)
        return NULL;
    struct channel *channel = memory_allocate(1, sizeof *channel);
    channel->files = files;
    channel->prepare = prepare;
    channel->context = context;
    channel->signal_fd = signal_fd;
    pthread_mutex_init(&channel->lock, NULL);
    pthread_cond_init(&channel->has_room, NULL);
    return channel;
}

int channel_start(struct channel *channel) {
    CHECK(!channel->has_thread);
    int error = pthread_create(&channel->thread, NULL, serve_mailboxes, channel);
    channel->has_thread = error == 0;
    return -error;
}

int channel_signal_fd(const struct channel *channel) {
    return channel->signal_fd;
}

size_t channel_take(struct channel *channel, struct arrival arrivals[CHANNEL_BACKLOG]) {
    eventfd_t ignored;
    eventfd_read(channel->signal_fd, &ignored);
    pthread_mutex_lock(&channel->lock);
    size_t count = channel->arrival_count;
    memcpy(arrivals, channel->arrivals, count * sizeof *arrivals);
    channel->arrival_count = 0;
    pthread_cond_signal(&channel->has_room);
    pthread_mutex_unlock(&channel->lock);
    return count;
}

uint32_t channel_pause(struct channel *channel) {
    if (!channel->has_thread)
        return channel->rings_heard;
    pthread_mutex_lock(&channel->lock);
    __atomic_store_n(&channel->is_stopping, true, __ATOMIC_RELEASE);
    pthread_cond_signal(&channel->has_room);
    pthread_mutex_unlock(&channel->lock);
    doorbell_ring(channel->files->doorbell);
    pthread_join(channel->thread, NULL);
    channel->has_thread = channel->is_stopping = false;
    return channel->rings_heard + 1; /* our own ring was no request */
}

void channel_destroy(struct channel *channel) {
    channel_pause(channel);
    ARRAY_EACH (struct served_record, record, &channel->records) {
        drop_call_back(record);
    }
    ARRAY_FREE(&channel->records);
    close(channel->signal_fd);
    free(channel);
}
