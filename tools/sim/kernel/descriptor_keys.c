/* Asks the kernel what a descriptor leads to, and remembers it; see descriptor_keys.h. Threads
 * share the tables without a lock, since a wrong key only makes one wait count as it is. */
#include "tools/sim/kernel/descriptor_keys.h"

#include <netinet/in.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/un.h>

enum { REMEMBERED = 1 << 14, EPOLL_SLOTS = 1 << 12 };
enum { PTY_MASTER_MAJOR = 5, FIRST_PTY_MAJOR = 136, LAST_PTY_MAJOR = 143 };

union socket_address {
    struct sockaddr_un local;
    struct sockaddr_in internet; /* an IPv6 address has its port in the same place */
};

static struct descriptor_keys known[REMEMBERED];
static unsigned known_end;
static struct { uint32_t key, fd; } registered[EPOLL_SLOTS];

static uint32_t key_of_address(const union socket_address *address, size_t size) {
    int family = address->local.sun_family;
    if (family == AF_INET || family == AF_INET6)
        return address->internet.sin_port ? stamp_key(KEY_PORT, address->internet.sin_port) : 0;
    size_t length = minus_or_zero(lesser(size, sizeof *address), sizeof address->local.sun_family);
    const char *path = address->local.sun_path;
    if (family != AF_UNIX || !length)
        return 0;
    uint64_t hash = 0;
    for (size_t i = 0; i < lesser(length, sizeof address->local.sun_path); i++) {
        if (*path && !path[i]) /* only an abstract name may hold zero bytes */
            break;
        hash = (hash + (uint8_t)path[i]) * GOLDEN_RATIO_64;
    }
    return stamp_key(KEY_PATH, hash);
}

uint32_t descriptor_key_of_address(uint64_t address, uint64_t size) {
    union socket_address copy = {0};
    size = lesser((uint32_t)size, sizeof copy);
    return address && vm_read(&copy, address, size) ? key_of_address(&copy, size) : 0;
}

static uint32_t key_of_end(int fd, long getsockname_or_getpeername) {
    union socket_address address = {0};
    socklen_t size = sizeof address;
    system_call(&(struct isa_call){getsockname_or_getpeername,
                                   {fd, (uintptr_t)&address, (uintptr_t)&size}});
    return key_of_address(&address, size);
}

/* Of two connected local sockets usually only the server's has a name, and in a pair neither has.
 */
static struct descriptor_keys keys_of_socket(int fd, uint64_t inode) {
    uint32_t own = key_of_end(fd, SYS_getsockname), peer = key_of_end(fd, SYS_getpeername);
    if (!own && !peer) {
        own = stamp_key(KEY_INODE, inode);
        peer = stamps_follow(own);
        return (struct descriptor_keys){own, peer, peer ? DESCRIPTOR_STREAM : DESCRIPTOR_UNKNOWN};
    }
    return (struct descriptor_keys){own ? own : stamp_key(KEY_REPLY, peer),
                                    peer ? peer : stamp_key(KEY_REPLY, own), DESCRIPTOR_STREAM};
}

static struct descriptor_keys both_ways(uint32_t key, enum descriptor_kind kind) {
    return (struct descriptor_keys){key, key, kind};
}

static struct descriptor_keys ask_kernel(int fd) {
    struct stat status = {0};
    if (SYSCALL(fstat, fd, &status))
        return both_ways(0, DESCRIPTOR_UNKNOWN);
    if (S_ISFIFO(status.st_mode))
        return both_ways(stamp_key(KEY_INODE, status.st_ino), DESCRIPTOR_STREAM);
    if (S_ISSOCK(status.st_mode))
        return keys_of_socket(fd, status.st_ino);
    if (!(status.st_mode & S_IFMT))
        return both_ways(stamp_key(KEY_DESCRIPTOR, fd), DESCRIPTOR_OTHER);
    unsigned device = S_ISCHR(status.st_mode) ? major(status.st_rdev) : 0;
    uint32_t to_master = stamp_key(KEY_TERMINAL, 0), to_slave = stamp_key(KEY_REPLY, to_master);
    if (device == PTY_MASTER_MAJOR)
        return (struct descriptor_keys){to_master, to_slave, DESCRIPTOR_OTHER};
    if (device >= FIRST_PTY_MAJOR && device <= LAST_PTY_MAJOR)
        return (struct descriptor_keys){to_slave, to_master, DESCRIPTOR_OTHER};
    return both_ways(0, DESCRIPTOR_FILE);
}

/* A vfork child shares this memory, but has descriptors of its own. */
static bool is_remembered(const struct sim_thread *self, int fd) {
    return self->vm->owns_process && (unsigned)fd < REMEMBERED;
}

struct descriptor_keys descriptor_keys_of(const struct sim_thread *self, int fd) {
    if (!is_remembered(self, fd))
        return ask_kernel(fd);
    if (known[fd].kind == DESCRIPTOR_UNKNOWN) {
        known_end = greater(known_end, fd + 1);
        known[fd] = ask_kernel(fd);
    }
    return known[fd];
}

void descriptor_keys_forget(const struct sim_thread *self, unsigned first, unsigned last) {
    for (unsigned fd = first; self->vm->owns_process && fd <= last && fd < known_end; fd++)
        known[fd].kind = DESCRIPTOR_UNKNOWN;
}

void descriptor_keys_connected(const struct sim_thread *self, int fd, uint32_t peer_key) {
    descriptor_keys_forget(self, fd, fd);
    if (is_remembered(self, fd) && descriptor_keys_of(self, fd).kind == DESCRIPTOR_STREAM)
        known[fd].sends = peer_key;
}

void descriptor_keys_paired(const int fds[2]) {
    struct stat first = {0}, second = {0};
    if (SYSCALL(fstat, fds[0], &first) || SYSCALL(fstat, fds[1], &second))
        return;
    stamps_link(stamp_key(KEY_INODE, first.st_ino), stamp_key(KEY_INODE, second.st_ino));
    stamps_link(stamp_key(KEY_INODE, second.st_ino), stamp_key(KEY_INODE, first.st_ino));
}

static uint32_t epoll_key(int epoll_fd, uint64_t data) {
    return stamp_key(KEY_DESCRIPTOR, data * GOLDEN_RATIO_64 + epoll_fd);
}

void descriptor_note_epoll(int epoll_fd, uint64_t data, int fd) {
    uint32_t key = epoll_key(epoll_fd, data);
    registered[key % EPOLL_SLOTS].key = key;
    registered[key % EPOLL_SLOTS].fd = fd;
}

int descriptor_in_epoll(int epoll_fd, uint64_t data) {
    uint32_t key = epoll_key(epoll_fd, data);
    return registered[key % EPOLL_SLOTS].key == key ? (int)registered[key % EPOLL_SLOTS].fd : -1;
}
