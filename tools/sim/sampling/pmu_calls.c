/* The runtime keeps no list of counters. A descriptor is one if it is a socket with a name of the
 * channel's, and we ask the kernel for that name only once something in the run has opened a
 * counter. This runs outside generated code, without the vm's lock. */
#include "tools/sim/sampling/pmu_calls.h"

#include "tools/sim/channel.h"
#include "tools/sim/sampling/kernel_ring.h"
#include "vm/linux/address_space.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

struct counter {
    uint64_t inode;
    char run[CHANNEL_NAME_SIZE];
};

static bool is_counter(int fd, struct counter *counter) {
    struct sockaddr_un own = {0};
    socklen_t size = sizeof own - 1;
    char *name = own.sun_path + 1, *mark = name;
    if (SYSCALL(getsockname, fd, &own, &size) || own.sun_family != AF_UNIX || own.sun_path[0] ||
        !after_prefix(name, CHANNEL_NAME_PREFIX))
        return false;
    while (*mark && *mark != CHANNEL_CALL_BACK_MARK)
        mark++;
    if (!*mark)
        return false;
    if (counter) {
        struct stat status = {0};
        SYSCALL(fstat, fd, &status);
        counter->inode = status.st_ino;
        *mark = 0;
        format(counter->run, sizeof counter->run, "%s", name);
    }
    return true;
}

static struct channel_exchange exchange_of(struct pmu_request *request, struct pmu_reply *reply) {
    request->header.kind = CHANNEL_PMU;
    return (struct channel_exchange){.request = request,
                                     .request_size = sizeof *request,
                                     .reply = reply,
                                     .reply_size = sizeof *reply};
}

static long ask(struct pmu_request *request, struct pmu_reply *reply) {
    struct channel_exchange exchange = exchange_of(request, reply);
    return channel_ask(&exchange) ? -ENODEV : reply->result;
}

static struct pmu_request request_about(const struct counter *counter,
                                        enum pmu_operation operation) {
    struct pmu_request request = {.operation = operation, .counter = counter->inode};
    memcpy(request.run, counter->run, sizeof request.run);
    return request;
}

/* Threads */

void pmu_note_creator(struct sim_thread *child) {
    child->sampling.creator_serial =
        __atomic_load_n(&sim.record->sampling.watch_serial, __ATOMIC_RELAXED);
    child->sampling.creator = child->sampling.creator_serial ? (int32_t)SYSCALL(gettid, 0) : 0;
}

long pmu_tell(const struct sim_thread *self, enum pmu_operation operation) {
    __atomic_thread_fence(__ATOMIC_SEQ_CST); /* pairs with the collector's, as it starts to watch */
    if (!__atomic_load_n(&sim.record->sampling.watch_serial, __ATOMIC_RELAXED))
        return 0;
    struct pmu_request request = {.operation = operation,
                                  .thread = (uint32_t)(self->entry - sim.record->threads),
                                  .pid = (int32_t)SYSCALL(getpid, 0),
                                  .creator = self->sampling.creator,
                                  .watch_serial = self->sampling.creator_serial};
    struct pmu_reply reply;
    return ask(&request, &reply);
}

/* perf_event_open */

/* Attributes of any other shape are left to the kernel, for it to accept or to name the error. */
static bool read_attributes(struct perf_event_attr *attr, uint64_t address) {
    uint32_t size;
    if (!vm_read(&size, address + offsetof(struct perf_event_attr, size), sizeof size))
        return false;
    size = size ? size : PERF_ATTR_SIZE_VER0;
    if (size < PERF_ATTR_SIZE_VER0 || size > ISA_SMALLEST_PAGE)
        return false;
    uint8_t bytes[ISA_SMALLEST_PAGE];
    if (!vm_read(bytes, address, size))
        return false;
    for (size_t i = sizeof *attr; i < size; i++)
        if (bytes[i])
            return false;
    memcpy(attr, bytes, lesser(size, sizeof *attr));
    return true;
}

static void name_other(struct pmu_request *request, int fd) {
    struct counter other = {0};
    request->other_is_real = fd != -1 && !is_counter(fd, &other);
    request->other = other.inode;
}

/* The connection becomes the descriptor, unless the reply brings one from another run. Returns a
 * referral, or 0 with the outcome in *result. */
static long try_open(struct pmu_request *request, struct pmu_reply *reply, uint64_t flags,
                     long *result) {
    struct channel_exchange exchange = exchange_of(request, reply);
    long fd = *result = channel_ask_connected(&exchange, &request->counter);
    if (fd < 0)
        return fd == -EMFILE ? 0 : PMU_ASK_KERNEL;
    if (exchange.descriptor_count) {
        SYSCALL(dup3, exchange.descriptors[0], fd, O_CLOEXEC);
        SYSCALL(close, exchange.descriptors[0]);
    }
    long answer = reply->result;
    if (answer)
        SYSCALL(close, fd);
    else if (!(flags & PERF_FLAG_FD_CLOEXEC))
        SYSCALL(fcntl, fd, F_SETFD, 0);
    *result = answer ? answer : fd;
    return answer == -ENODEV ? PMU_ASK_KERNEL : answer > 0 ? answer : 0;
}

static bool open_counter(struct sim_thread *self, const struct isa_call *call, long *result) {
    const uint64_t *a = call->arguments;
    struct pmu_request request = {.operation = PMU_OPEN,
                                  .target = (int32_t)a[1] ? (int32_t)a[1] : self->vm->tid,
                                  .cpu = (int32_t)a[2],
                                  .owner = self->vm->tid};
    if (sim.settings->real_pmu || a[4] & ~(PERF_FLAG_FD_CLOEXEC | PERF_FLAG_FD_NO_GROUP) ||
        !read_attributes(&request.attr, a[0]))
        return false;
    name_other(&request, a[4] & PERF_FLAG_FD_NO_GROUP ? -1 : (int)a[3]);

    struct pmu_reply reply;
    long referral = try_open(&request, &reply, a[4], result);
    if (referral == PMU_TRY_KERNEL_FIRST) {
        long refusal = *result = SYSCALL(perf_event_open, a[0], a[1], a[2], a[3], a[4]);
        if (refusal != -EPERM && refusal != -EACCES && refusal != -ENOSYS && refusal != -ENODEV)
            return true;
        request.kernel_refused = true;
        referral = try_open(&request, &reply, a[4], result);
    }
    if (referral == PMU_ASK_OTHER_RUN) {
        format(request.run, sizeof request.run, "%s", reply.socket_name);
        referral = try_open(&request, &reply, a[4], result);
    }
    return !referral;
}

/* Calls on a counter */

static long read_counter(const struct counter *counter, const uint64_t *a) {
    struct pmu_request request = request_about(counter, PMU_READ);
    request.argument = a[2];
    struct pmu_reply reply;
    long size = ask(&request, &reply);
    return size > 0 && !vm_write(a[1], reply.words, lesser(size, sizeof reply.words)) ? -EFAULT
                                                                                      : size;
}

/* The operation is PMU_TAKE_KERNEL_EVENT or PMU_JOIN_KERNEL_EVENT. */
static long share_with_kernel(const struct counter *counter, enum pmu_operation operation,
                              int event) {
    struct mapping ring = {0};
    if (operation == PMU_JOIN_KERNEL_EVENT)
        kernel_ring_find(event, &ring);
    struct pmu_request request = request_about(counter, operation);
    request.argument = ring.end - ring.start;
    struct pmu_reply reply;
    struct channel_exchange exchange = exchange_of(&request, &reply);
    exchange.attachment = &event;
    long result = channel_ask_connected(&exchange, NULL);
    if (result < 0)
        return result == -EMFILE ? result : -ENODEV;
    SYSCALL(close, result);
    if (!exchange.descriptor_count)
        return reply.result;
    result = SYSCALL(mmap, ring.start, request.argument, PROT_READ | PROT_WRITE,
                     MAP_SHARED | MAP_FIXED, exchange.descriptors[0], 0);
    SYSCALL(close, exchange.descriptors[0]);
    return failed(result) ? result : 0;
}

static long control_counter(const struct counter *counter, const uint64_t *a) {
    struct pmu_request request = request_about(counter, PMU_CONTROL);
    request.command = (uint32_t)a[1];
    request.argument = a[2];
    struct pmu_reply reply;
    if (request.command == PERF_EVENT_IOC_PERIOD &&
        !vm_read(&request.argument, a[2], sizeof(uint64_t)))
        return -EFAULT;
    if (request.command == PERF_EVENT_IOC_SET_OUTPUT)
        name_other(&request, (int)a[2]);
    if (request.other_is_real)
        return share_with_kernel(counter, PMU_JOIN_KERNEL_EVENT, (int)a[2]);
    long result = ask(&request, &reply);
    if (!result && request.command == PERF_EVENT_IOC_ID &&
        !vm_write(a[2], reply.words, sizeof(uint64_t)))
        return -EFAULT;
    return result;
}

static long map_counter(struct sim_thread *self, const struct counter *counter,
                        const struct isa_call *call) {
    const uint64_t *a = call->arguments;
    if ((a[3] & MAP_TYPE) == MAP_PRIVATE || a[5])
        return -EINVAL;
    struct pmu_request request = request_about(counter, PMU_MAP);
    request.command = a[2] & PROT_WRITE;
    request.argument = a[1];
    struct pmu_reply reply;
    struct channel_exchange exchange = exchange_of(&request, &reply);
    long result = channel_ask_connected(&exchange, NULL);
    if (result < 0)
        return result == -EMFILE ? result : -ENODEV;
    SYSCALL(close, result);
    if (!exchange.descriptor_count)
        return reply.result ? reply.result : -EMFILE;
    int fd = exchange.descriptors[0];
    struct isa_call of_ring = *call;
    of_ring.arguments[4] = fd;
    result = address_space_mmap(self->vm, &of_ring);
    SYSCALL(close, fd);
    return result;
}

/* The kernel switches its own events, if it has any. */
static long switch_owned(const struct sim_thread *self, int option) {
    struct pmu_request request = {.operation = PMU_SWITCH_OWNED,
                                  .owner = self->vm->tid,
                                  .argument = option == PR_TASK_PERF_EVENTS_ENABLE};
    struct pmu_reply reply;
    SYSCALL(prctl, option);
    ask(&request, &reply);
    return 0;
}

/* Waiting. The kernel reports a wake-up once, but a socket stays readable until it is read. */

static int epolled[256]; /* counters that have been added to an epoll, plus one */

/* Returns false at the end of input. */
static bool take_wake_ups(int fd) {
    char byte;
    long size;
    do
        size = SYSCALL(recvfrom, fd, &byte, 1, MSG_DONTWAIT, 0, 0);
    while (size > 0);
    return size < 0;
}

static void after_poll(uint64_t address, uint64_t count) {
    struct pollfd polled;
    for (; count && vm_read(&polled, address, sizeof polled); count--, address += sizeof polled) {
        if (polled.revents & (POLLIN | POLLRDNORM) && is_counter(polled.fd, NULL) &&
            !take_wake_ups(polled.fd)) {
            polled.revents = POLLHUP;
            vm_write(address, &polled, sizeof polled);
        }
    }
}

static void after_select(uint64_t address, int count) {
    uint64_t word;
    for (int first = 0; first < count && vm_read(&word, address + first / 8, sizeof word);
         first += 64)
        for (; word; word &= word - 1)
            if (is_counter(first + __builtin_ctzll(word), NULL))
                take_wake_ups(first + __builtin_ctzll(word));
}

/* epoll does not say which descriptors were ready, so it is told to report each arrival once. */
static long add_to_epoll(const uint64_t *a) {
    static unsigned next;
    struct epoll_event event;
    if (!vm_read(&event, a[3], sizeof event))
        return -EFAULT;
    event.events |= EPOLLET;
    bool is_known = false;
    for (size_t i = 0; i < LENGTH_OF(epolled); i++)
        is_known |= epolled[i] == (int)a[2] + 1;
    if (!is_known)
        epolled[__atomic_fetch_add(&next, 1, __ATOMIC_RELAXED) % LENGTH_OF(epolled)] =
            (int)a[2] + 1;
    return SYSCALL(epoll_ctl, a[0], a[1], a[2], &event);
}

/* Keeps those sockets from filling up. The last wake-up stays, in case it is yet to be reported. */
static void after_epoll(void) {
    for (size_t i = 0; i < LENGTH_OF(epolled) && epolled[i]; i++) {
        int fd = epolled[i] - 1, waiting = 0;
        char byte;
        if (SYSCALL(ioctl, fd, FIONREAD, &waiting) == 0 && waiting > 1 && is_counter(fd, NULL))
            while (--waiting)
                SYSCALL(recvfrom, fd, &byte, 1, MSG_DONTWAIT, 0, 0);
    }
}

void pmu_after_syscall(const struct isa_call *call, long result) {
    const uint64_t *a = call->arguments;
    if (result <= 0 || !sim.record->sampling.has_descriptors)
        return;
    switch (syscall_rule(call)->tool) {
    case FOR_PMU_AFTER_POLL:
        after_poll(a[0], (uint32_t)a[1]);
        break;
    case FOR_PMU_AFTER_SELECT:
        after_select(a[1], a[1] ? (int)a[0] : 0);
        break;
    case FOR_PMU_AFTER_EPOLL:
        after_epoll();
        break;
    default:
        break;
    }
}

bool pmu_syscall(struct sim_thread *self, const struct isa_call *call, long *result) {
    const uint64_t *a = call->arguments;
    enum syscall_tool use = syscall_rule(call)->tool;
    struct counter counter;
    if (use == FOR_PMU_OPEN)
        return open_counter(self, call, result);
    if (!sim.record->sampling.has_descriptors)
        return false;
    if (use == FOR_PMU_READ && is_counter((int)a[0], &counter))
        *result = read_counter(&counter, a);
    else if (use == FOR_PMU_WRITE && is_counter((int)a[0], NULL))
        *result = -EINVAL;
    else if (use == FOR_PMU_IOCTL && _IOC_TYPE(a[1]) == _IOC_TYPE(PERF_EVENT_IOC_ENABLE) &&
             is_counter((int)a[0], &counter))
        *result = control_counter(&counter, a);
    else if (use == FOR_PMU_IOCTL && (uint32_t)a[1] == PERF_EVENT_IOC_SET_OUTPUT &&
             is_counter((int)a[2], &counter))
        *result = share_with_kernel(&counter, PMU_TAKE_KERNEL_EVENT, (int)a[0]);
    else if (call->number == SYS_prctl &&
             ((int)a[0] == PR_TASK_PERF_EVENTS_ENABLE || (int)a[0] == PR_TASK_PERF_EVENTS_DISABLE))
        *result = switch_owned(self, (int)a[0]);
    else if (use == FOR_PMU_MMAP && !(a[3] & MAP_ANONYMOUS) && is_counter((int)a[4], &counter))
        *result = map_counter(self, &counter, call);
    else if (use == FOR_PMU_EPOLL_CTL && (int)a[1] != EPOLL_CTL_DEL && is_counter((int)a[2], NULL))
        *result = add_to_epoll(a);
    else
        return false;
    return true;
}
