/* The runtime's end of the channel. It runs outside generated code, with or without the vm's lock,
 * and keeps no descriptor between requests. */
#include "tools/sim/channel.h"

#include "tools/sim/sim.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <time.h>

/* A collector that is killed cannot wake us, so we look this often whether it is still there. */
static const struct timespec PATIENCE = {.tv_nsec = 100 * 1000 * 1000};
/* Strangers can connect to our socket too. There is room for this many before the collector. */
enum { CALLERS = 1024 };

static struct doorbell *doorbell;
static struct lock mailbox_lock; /* no other lock is taken while this one is held */
static uint32_t last_request;
static bool run_is_over; /* once set, it stays set, in child processes too */

bool channel_init(int doorbell_fd) {
    struct run_memory *memory;
    long start = system_map(sizeof *memory, PROT_READ | PROT_WRITE, MAP_SHARED, doorbell_fd, 0);
    if (failed(start))
        return false;
    memory = (struct run_memory *)start;
    doorbell = &memory->doorbell;
    sim.stamps = &memory->stamps;
    vm_protect_range(memory, page_ceiling(sizeof *memory));
    return true;
}

uint32_t *tool_attachment_count(void) {
    return &doorbell->attachments;
}

void channel_reset_in_child(void) {
    mailbox_lock = (struct lock){0};
}

bool tool_is_collected(void) {
    if (!(__atomic_load_n(&doorbell->collector, __ATOMIC_ACQUIRE) & FUTEX_TID_MASK))
        run_is_over = true;
    return sim.is_recorded && !run_is_over;
}

/* With the mailbox's lock. Gives the request the next number. */
static struct mailbox *fill_mailbox(const struct channel_exchange *exchange, bool uses_call_back) {
    struct mailbox *mailbox = &handoff_of(sim.record->settings)->mailbox;
    RUNTIME_CHECK(exchange->request_size <= sizeof mailbox->request);
    RUNTIME_CHECK(exchange->reply_size <= sizeof mailbox->reply);
    memcpy(mailbox->request, exchange->request, exchange->request_size);
    mailbox->request_size = (uint32_t)exchange->request_size;
    mailbox->uses_call_back = uses_call_back;
    last_request++;
    return mailbox;
}

static void ring(struct mailbox *mailbox) {
    publish(&mailbox->asked, last_request);
    __atomic_fetch_add(&doorbell->rings, 1, __ATOMIC_RELEASE);
    SYSCALL(futex, &doorbell->rings, FUTEX_WAKE, 1);
}

/* With the mailbox's lock. Returns the number of descriptors that were sent, or -ENOTCONN. */
static long post_and_wait(const struct channel_exchange *exchange, bool uses_call_back) {
    struct mailbox *mailbox = fill_mailbox(exchange, uses_call_back);
    for (uint32_t seen;
         (seen = __atomic_load_n(&mailbox->answered, __ATOMIC_ACQUIRE)) != last_request;) {
        if (!tool_is_collected())
            return -ENOTCONN;
        /* We ask again after each sleep, in case a stray store of the guest's hit the mailbox. */
        ring(mailbox);
        SYSCALL(futex, &mailbox->answered, FUTEX_WAIT, seen, &PATIENCE);
    }
    if (mailbox->reply_size != exchange->reply_size)
        return -ENOTCONN;
    memcpy(exchange->reply, mailbox->reply, exchange->reply_size);
    return mailbox->descriptor_count;
}

long channel_ask(struct channel_exchange *exchange) {
    if (!tool_is_collected())
        return -ENOTCONN;
    lock_take(&mailbox_lock);
    long result = post_and_wait(exchange, false);
    lock_release(&mailbox_lock);
    return result < 0 ? result : 0;
}

void channel_announce_exit(void) {
    if (!tool_is_collected())
        return;
    struct channel_header header = {.kind = CHANNEL_EXIT};
    lock_take(&mailbox_lock);
    ring(fill_mailbox(&(struct channel_exchange){.request = &header, .request_size = sizeof header},
                      false));
    lock_release(&mailbox_lock);
}

/* Returns a socket that listens under a name which nobody can foresee, or a negative errno. */
static long listen_under_new_name(char name[CHANNEL_NAME_SIZE]) {
    uint64_t random = 0;
    long result = SYSCALL(getrandom, &random, sizeof random, 0);
    if (result < 0)
        return result;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = format(name, CHANNEL_NAME_SIZE, "%s%s%lx", sim.settings->socket_name,
                           (char[]){CHANNEL_CALL_BACK_MARK, 0}, random);
    memcpy(address.sun_path + 1, name, length);
    long fd = SYSCALL(socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return fd;
    result = SYSCALL(bind, fd, &address, offsetof(struct sockaddr_un, sun_path) + 1 + length);
    if (result == 0 && (result = SYSCALL(listen, fd, CALLERS)) == 0)
        return fd;
    SYSCALL(close, fd);
    return result;
}

/* The collector has called and spoken before it replied, so we need not wait for anyone. A packet
 * is read without room for descriptors, so the kernel drops any that a stranger has attached. Each
 * caller gets one guess, at a password that is never used again. */
static long accept_collector(long listener, const uint8_t password[CHANNEL_PASSWORD_SIZE]) {
    for (unsigned i = 0; i <= CALLERS; i++) {
        uint8_t said[CHANNEL_PASSWORD_SIZE];
        long caller = SYSCALL(accept4, listener, NULL, NULL, SOCK_CLOEXEC);
        if (caller < 0)
            return caller == -EAGAIN ? -ENOTCONN : caller;
        if (SYSCALL(recvfrom, caller, said, sizeof said, MSG_DONTWAIT, 0, 0) == sizeof said &&
            !memcmp(said, password, sizeof said))
            return caller;
        SYSCALL(close, caller);
    }
    return -ENOTCONN;
}

/* With the mailbox's lock. The connection takes over the listener's number. */
static long get_called_back(void) {
    struct call_back_request request = {.header.kind = CHANNEL_CALL_BACK};
    uint8_t password[CHANNEL_PASSWORD_SIZE];
    long fd = listen_under_new_name(request.name);
    if (fd < 0)
        return fd;
    long result = post_and_wait(&(struct channel_exchange){.request = &request,
                                                           .request_size = sizeof request,
                                                           .reply = password,
                                                           .reply_size = sizeof password},
                                false);
    long caller = result < 0 ? result : accept_collector(fd, password);
    result = caller < 0 ? caller : SYSCALL(dup3, caller, fd, O_CLOEXEC);
    if (caller >= 0)
        SYSCALL(close, caller);
    if (result < 0)
        SYSCALL(close, fd);
    return result;
}

union descriptor_message {
    struct cmsghdr header;
    char space[CMSG_SPACE(CHANNEL_MAX_DESCRIPTORS * sizeof(int))];
};

/* If this fails, the collector finds no descriptor, and does without. */
static void send_descriptor(long connection, int fd) {
    union descriptor_message control = {
        {.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
    struct msghdr message = {.msg_iov = &(struct iovec){"", 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(sizeof fd)};
    SYSCALL(sendmsg, connection, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* Fewer arrive than were sent if the guest has too few descriptors free. */
static void receive_descriptors(long connection, struct channel_exchange *exchange) {
    union descriptor_message control = {0};
    char byte;
    struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(sizeof exchange->descriptors)};
    if (SYSCALL(recvmsg, connection, &message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT) != 1 ||
        control.header.cmsg_type != SCM_RIGHTS)
        return;
    size_t size = control.header.cmsg_len - CMSG_LEN(0);
    memcpy(exchange->descriptors, CMSG_DATA(&control.header), size);
    exchange->descriptor_count = (unsigned)(size / sizeof(int));
}

long channel_ask_connected(struct channel_exchange *exchange, uint64_t *inode) {
    exchange->descriptor_count = 0;
    if (!tool_is_collected())
        return -ENOTCONN;
    lock_take(&mailbox_lock);
    long connection = get_called_back();
    struct stat status;
    if (connection >= 0 && inode && SYSCALL(fstat, connection, &status) == 0)
        *inode = status.st_ino;
    if (connection >= 0 && exchange->attachment)
        send_descriptor(connection, *exchange->attachment);
    long sent = connection < 0 ? connection : post_and_wait(exchange, true);
    lock_release(&mailbox_lock);
    if (sent > 0)
        receive_descriptors(connection, exchange);
    if (sent < 0 && connection >= 0)
        SYSCALL(close, connection);
    return sent < 0 ? sent : connection;
}

bool channel_ask_for_descriptors(enum channel_kind kind, int *descriptors, unsigned count) {
    char byte;
    struct channel_exchange exchange = {.request = &(struct channel_header){.kind = kind},
                                        .request_size = sizeof(struct channel_header),
                                        .reply = &byte,
                                        .reply_size = 1};
    long connection = channel_ask_connected(&exchange, NULL);
    if (connection < 0)
        return false;
    SYSCALL(close, connection);
    if (exchange.descriptor_count == count) {
        memcpy(descriptors, exchange.descriptors, count * sizeof *descriptors);
        return true;
    }
    for (unsigned i = 0; i < exchange.descriptor_count; i++)
        SYSCALL(close, exchange.descriptors[i]);
    return false;
}
