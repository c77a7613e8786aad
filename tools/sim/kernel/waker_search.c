/* Finds the stamp of whoever has ended a wait; see wakers.h. A stamp counts only if it was left
 * during the wait. Without one, the wait was for something outside the run. */
#include "tools/sim/kernel/call_arguments.h"
#include "tools/sim/kernel/descriptor_keys.h"
#include "tools/sim/kernel/wakers.h"
#include "vm/linux/timeouts.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

enum { BATCH = 32, MOST_DESCRIPTORS = 1024 };

/* The mutexes of glibc, Rust and Go all sleep on this value. */
enum { CONTENDED = 2 };

/* A process may take this long to die after its last stamp, with the runtime's memory to free. */
#define LONGEST_DEATH (100 * MILLISECOND)

struct search {
    const struct sim_thread *self;
    const struct timed_call *timed;
    struct wake wake;
};

static void take(struct search *search, const struct stamp *stamp) {
    struct wake *wake = &search->wake;
    if (!wake->is_found ||
        critical_path_length(&stamp->path) > critical_path_length(&wake->stamp.path))
        wake->stamp = *stamp;
    wake->is_found = true;
}

static void try_key(struct search *search, uint32_t key) {
    struct stamp stamp;
    if (stamps_find(key, &stamp) && (stamp.is_active || stamp.sent_at >= search->timed->started_at))
        take(search, &stamp);
}

/* A thread or process ends once, so its stamp holds however old it is. */
static void try_task(struct search *search, enum key_kind kind, int32_t id) {
    struct stamp stamp;
    if (stamps_find(stamp_key(kind, id), &stamp))
        take(search, &stamp);
}

/* These keys are shared by the whole run, so only a stamp shortly before the wake-up counts. */
static void try_any(struct search *search, enum key_kind kind) {
    const struct timed_call *timed = search->timed;
    struct stamp stamp;
    uint64_t recent = greater(LONGEST_DEATH, timed->measured.wait / 10);
    if (search->wake.is_found || !stamps_find(stamp_key(kind, 0), &stamp))
        return;
    bool is_during = stamp.sent_at >= timed->started_at || kind == KEY_ANY_END;
    if (stamp.is_active || (is_during && stamp.sent_at + recent >= timed->ended_at))
        take(search, &stamp);
}

static void try_descriptor(struct search *search, int fd, unsigned events) {
    struct descriptor_keys keys = descriptor_keys_of(search->self, fd);
    if (events & ~POLLOUT)
        try_key(search, keys.receives);
    if (events & (POLLOUT | POLLERR))
        try_key(search, room_of(keys.sends));
    /* A pidfd and a signalfd are among the others. */
    bool is_anonymous = keys.receives == stamp_key(KEY_DESCRIPTOR, fd);
    if (events & (POLLHUP | POLLERR) || is_anonymous)
        try_any(search, KEY_ANY_END);
    if (is_anonymous)
        try_any(search, KEY_SIGNAL);
}

static void try_poll(struct search *search, uint64_t address, uint32_t count) {
    struct pollfd fds[BATCH];
    count = lesser(count, MOST_DESCRIPTORS);
    for (uint32_t done = 0, taken; done < count; done += taken) {
        taken = lesser(count - done, BATCH);
        if (!vm_read(fds, address + done * sizeof *fds, taken * sizeof *fds))
            return;
        for (uint32_t i = 0; i < taken; i++)
            if (fds[i].revents)
                try_descriptor(search, fds[i].fd, fds[i].revents);
    }
}

static void try_set(struct search *search, uint64_t address, uint32_t count, unsigned events) {
    uint8_t set[MOST_DESCRIPTORS / 8];
    count = lesser(count, MOST_DESCRIPTORS);
    if (!address || !vm_read(set, address, (count + 7) / 8))
        return;
    for (uint32_t fd = 0; fd < count; fd++)
        if (set[fd / 8] >> fd % 8 & 1)
            try_descriptor(search, (int)fd, events);
}

static void try_epoll(struct search *search, int epoll_fd, uint64_t address, uint64_t count) {
    struct epoll_event events[BATCH];
    count = lesser(count, BATCH);
    if (!vm_read(events, address, count * sizeof *events))
        return;
    for (uint64_t i = 0; i < count; i++) {
        int fd = descriptor_in_epoll(epoll_fd, events[i].data.u64);
        if (fd >= 0)
            try_descriptor(search, fd, (uint16_t)events[i].events);
    }
}

static void try_transfer(struct search *search, const struct isa_call *call, long result) {
    struct transfer_ends ends = transfer_ends_of(call);
    if (ends.from >= 0)
        try_descriptor(search, ends.from, result ? POLLIN : POLLHUP);
    if (ends.to >= 0)
        try_descriptor(search, ends.to, result == -EPIPE ? POLLERR : POLLOUT);
}

/* A reader that is simulated may find data which it would have had to wait for natively. The stamp
 * is that of the latest data, so it applies only once the reader has taken everything. */
static void try_drained(struct search *search, int fd, long result) {
    struct descriptor_keys keys = descriptor_keys_of(search->self, fd);
    struct stamp stamp;
    int unread = 0;
    if (result >= 0 && keys.kind == DESCRIPTOR_STREAM && stamps_find(keys.receives, &stamp) &&
        critical_path_length(&stamp.path) > critical_path_length(&search->self->kernel.path.path) &&
        !SYSCALL(ioctl, fd, FIONREAD, &unread) && !unread)
        take(search, &stamp);
}

static void try_futex(struct search *search, const struct isa_call *call) {
    try_key(search, futex_key(search->self, call, call->arguments[0]));
    search->wake.is_by_mutex = search->wake.is_found && (uint32_t)call->arguments[2] == CONTENDED;
    /* To join a thread is to wait for the kernel to clear a word that holds its ID. */
    if (!search->wake.is_found)
        try_task(search, KEY_END, (int32_t)call->arguments[2]);
}

static void try_signal(struct search *search, const siginfo_t *info) {
    if (info->si_signo == SIGCHLD)
        try_task(search, KEY_END, info->si_pid);
    else if (info->si_code <= SI_USER && info->si_code != SI_TIMER)
        try_any(search, KEY_SIGNAL);
}

static void try_after_blocking(struct search *search, const struct isa_call *call, long result) {
    const uint64_t *a = call->arguments;
    enum syscall_wake wake = syscall_rule(call)->wake;
    if (is_transfer(call)) {
        try_transfer(search, call, result);
    } else if (result < 0) {
        return;
    } else if (wake == WAKE_ACCEPTS) {
        try_descriptor(search, (int)a[0], POLLIN);
    } else if (wake == WAKE_POLL && result) {
        try_poll(search, a[0], a[1]);
    } else if (wake == WAKE_SELECT && result) {
        try_set(search, a[1], a[0], POLLIN);
        try_set(search, a[2], a[0], POLLOUT);
        try_any(search, KEY_ANY_END); /* select does not tell the end of data from more of it */
    } else if (wake == WAKE_EPOLL) {
        try_epoll(search, (int)a[0], a[1], result);
    } else if (wake == WAKE_FUTEX && !futex_wakes(call)) {
        try_futex(search, call);
    } else if (wake == WAKE_AWAITS_SIGNAL) {
        try_any(search, result == SIGCHLD ? KEY_ANY_END : KEY_SIGNAL);
    } else if (wake == WAKE_LOCK && is_lock_call(call)) {
        try_any(search, KEY_LOCK);
        try_any(search, KEY_ANY_END);
    } else if (wake == WAKE_CLONE) {
        try_task(search, KEY_EXEC, (int32_t)result);
        if (!search->wake.is_found)
            try_task(search, KEY_END, (int32_t)result);
    }
}

struct wake wakers_find(const struct sim_thread *self, const struct isa_call *call, long result) {
    struct search search = {.self = self, .timed = &self->kernel.call};
    enum syscall_wake wake = syscall_rule(call)->wake;
    bool has_blocked = search.timed->measured.wait;
    siginfo_t child;
    if (!run_has_company())
        return search.wake;
    if (result == -EINTR || result == ISA_NOT_STARTED) {
        if (has_blocked && self->vm->cpu.interrupted)
            try_signal(&search, &self->vm->pending.info);
    } else if (wake == WAKE_AWAITS_CHILD && result > 0) {
        try_task(&search, KEY_END, (int32_t)result);
    } else if (wake == WAKE_AWAITS_CHILD_INFO && !result) {
        if (vm_read(&child, call->arguments[2], sizeof child) && child.si_pid)
            try_task(&search, KEY_END, child.si_pid);
    } else if (has_blocked) {
        try_after_blocking(&search, call, result);
    } else if (wake == WAKE_RECEIVES) {
        try_drained(&search, (int)call->arguments[0], result);
    }
    return search.wake;
}
