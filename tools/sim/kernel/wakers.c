/* Leaves stamps for those whom a system call may wake; see wakers.h. waker_search.c finds them.
 *
 * The kernel wakes a thread in the middle of the call, and that thread may look before the call has
 * returned. So a stamp is left before the call, marked as active, and again after it. */
#include "tools/sim/kernel/wakers.h"

#include "tools/sim/kernel/call_arguments.h"
#include "tools/sim/kernel/descriptor_keys.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/socket.h>

static uint32_t key_of_destination(const struct isa_call *call) {
    const uint64_t *a = call->arguments;
    struct msghdr message;
    if (syscall_rule(call)->wake == WAKE_SENDS_TO)
        return descriptor_key_of_address(a[4], a[5]);
    if (syscall_rule(call)->wake == WAKE_SENDS_MESSAGE && vm_read(&message, a[1], sizeof message))
        return descriptor_key_of_address((uintptr_t)message.msg_name, message.msg_namelen);
    return 0;
}

static enum wait_kind wait_on(struct descriptor_keys keys) {
    return keys.kind == DESCRIPTOR_FILE ? WAIT_FOR_DEVICE : WAIT_FOR_EVENT;
}

static enum wait_kind choose_transfer_keys(const struct sim_thread *self,
                                           const struct isa_call *call, uint32_t keys[2]) {
    struct transfer_ends ends = transfer_ends_of(call);
    enum wait_kind kind = WAIT_FOR_DEVICE;
    if (ends.from >= 0) {
        struct descriptor_keys from = descriptor_keys_of(self, ends.from);
        keys[0] = room_of(from.receives);
        kind = wait_on(from);
    }
    if (ends.to >= 0) {
        struct descriptor_keys to = descriptor_keys_of(self, ends.to);
        uint32_t destination = key_of_destination(call);
        keys[1] = destination ? destination : to.sends;
        kind = greater(kind, wait_on(to));
    }
    return kind;
}

/* The reader of a pipe gives up its room. Only a writer's close ends the data. */
static void choose_closing_keys(const struct sim_thread *self, int fd, uint32_t keys[2]) {
    struct descriptor_keys closed = descriptor_keys_of(self, fd);
    if (closed.kind != DESCRIPTOR_STREAM)
        return;
    long mode = SYSCALL(fcntl, fd, F_GETFL) & O_ACCMODE;
    keys[0] = mode == O_WRONLY ? 0 : room_of(closed.receives);
    keys[1] = mode == O_RDONLY ? 0 : closed.sends;
}

static enum wait_kind choose_keys(const struct sim_thread *self, const struct isa_call *call,
                                  uint32_t keys[2]) {
    const uint64_t *a = call->arguments;
    if (is_transfer(call))
        return choose_transfer_keys(self, call, keys);
    switch (syscall_rule(call)->wake) {
    case WAKE_CLOSES:
        choose_closing_keys(self, (int)a[0], keys);
        return WAIT_FOR_DEVICE;
    case WAKE_CONNECTS:
        keys[0] = descriptor_key_of_address(a[1], a[2]);
        return WAIT_FOR_DEVICE;
    case WAKE_SIGNALS:
        keys[0] = stamp_key(KEY_SIGNAL, 0);
        return WAIT_FOR_DEVICE;
    case WAKE_LOCK:
        keys[0] = is_lock_call(call) ? stamp_key(KEY_LOCK, 0) : 0;
        return keys[0] ? WAIT_FOR_EVENT : WAIT_FOR_DEVICE;
    case WAKE_FUTEX:
        keys[0] = futex_wakes(call) ? futex_key(self, call, a[0]) : 0;
        keys[1] = futex_has_second(call) ? futex_key(self, call, a[4]) : 0;
        return keys[0] ? WAIT_FOR_DEVICE : WAIT_FOR_EVENT;
    default:
        return WAIT_FOR_DEVICE;
    }
}

static void send_all(const struct sim_thread *self, bool is_active, uint64_t now) {
    const uint32_t *keys = self->kernel.call.sent_keys;
    for (unsigned i = 0; i < LENGTH_OF(self->kernel.call.sent_keys); i++)
        if (keys[i])
            stamps_send(self, keys[i], is_active, now);
}

enum wait_kind wakers_before_call(struct sim_thread *self, const struct isa_call *call) {
    uint32_t *keys = self->kernel.call.sent_keys;
    keys[0] = keys[1] = 0;
    switch (syscall_rule(call)->wake) {
    case WAKE_SLEEPS:
        return WAIT_FOR_TIME;
    case WAKE_POLL:
        return call->arguments[1] ? WAIT_FOR_EVENT : WAIT_FOR_TIME;
    case WAKE_SELECT:
        return call->arguments[0] ? WAIT_FOR_EVENT : WAIT_FOR_TIME;
    case WAKE_EPOLL:
    case WAKE_ACCEPTS:
    case WAKE_AWAITS_SIGNAL:
    case WAKE_AWAITS_CHILD:
    case WAKE_AWAITS_CHILD_INFO:
        return WAIT_FOR_EVENT;
    default:
        break;
    }
    if (!run_has_company())
        return WAIT_FOR_DEVICE;
    enum wait_kind kind = choose_keys(self, call, keys);
    if (keys[0] || keys[1])
        send_all(self, true, kernel_now());
    return kind;
}

void wakers_after_call(struct sim_thread *self, const struct isa_call *call, long result) {
    const uint64_t *a = call->arguments;
    send_all(self, false, self->kernel.call.ended_at);
    struct epoll_event event;
    int pair[2];
    switch (syscall_rule(call)->wake) {
    case WAKE_CLOSES:
    case WAKE_BINDS:
        descriptor_keys_forget(self, a[0], a[0]);
        break;
    case WAKE_CLOSES_RANGE:
        descriptor_keys_forget(self, a[0], a[1]);
        break;
    case WAKE_REPLACES:
        descriptor_keys_forget(self, a[1], a[1]);
        break;
    case WAKE_CONNECTS:
        if (self->kernel.call.sent_keys[0])
            descriptor_keys_connected(self, (int)a[0], self->kernel.call.sent_keys[0]);
        break;
    case WAKE_PAIRS:
        if (!result && vm_read(pair, a[3], sizeof pair))
            descriptor_keys_paired(pair);
        break;
    case WAKE_REGISTERS:
        if (!result && (int)a[1] != EPOLL_CTL_DEL && vm_read(&event, a[3], sizeof event))
            descriptor_note_epoll((int)a[0], event.data.u64, (int)a[2]);
        break;
    default:
        break;
    }
}
