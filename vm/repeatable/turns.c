/* See turns.h. Runs outside generated code, without the vm's lock.
 *
 * The kernel marks a sleeper as running within the call that wakes it. So /proc tells whether a
 * call has woken anyone, whatever the call was and whatever they were waiting for. */
#include "vm/repeatable/turns.h"

#include "vm/linux/clone.h"
#include "vm/linux/signals.h"
#include "vm/linux/syscalls.h"
#include "vm/tool.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <linux/sched.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_SEQ_CST)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_SEQ_CST)
#define REPLACE(place, old, value) __sync_bool_compare_and_swap(&(place), old, value)

enum slot_state { RUNNING, IN_CALL, IN_VFORK, EXITING, READY };
enum { PID_PENDING = -1 }; /* in place of a pid */
enum { PATIENCE_NS = 2000000000, WATCH_NS = 20000000, NAP_NS = 50000, YIELDS_BEFORE_NAPS = 20 };
/* A loop that polls with calls which wake nobody must let the others run too. */
enum { LOCAL_CALLS_IN_A_TURN = 64 };
enum { USUAL_DESCRIPTORS = 64 };

struct place {
    uint32_t slot; /* 0 for none */
    int32_t pid;
};

static struct run_state *run_state;
static uint32_t slot_for_child; /* while a clone is under way */
static unsigned local_calls;

static void give_notice(const char *reason) {
    char text[160];
    format(text, sizeof text, "counts may vary despite --repeatable: %s", reason);
    tool_notice(text);
}

static struct place find_place(void) {
    struct place place = {1, (int32_t)SYSCALL(getpid, 0)};
    for (; place.slot <= RUN_STATE_SLOTS; place.slot++)
        if (LOAD(run_state->slots[place.slot].pid) == place.pid)
            return place;
    place.slot = slot_for_child;
    slot_for_child = 0;
    if (place.slot) /* its parent may have just done the same */
        REPLACE(run_state->slots[place.slot].pid, PID_PENDING, place.pid);
    return place;
}

static bool has_slot(struct place place) {
    return place.slot && LOAD(run_state->slots[place.slot].pid) == place.pid;
}

static uint32_t take_slot(int32_t pid) {
    for (uint32_t slot = 1; slot <= RUN_STATE_SLOTS; slot++)
        if (REPLACE(run_state->slots[slot].pid, 0, pid))
            return slot;
    give_notice("too many processes ran at once");
    return 0;
}

static void wake(uint32_t slot) {
    __atomic_add_fetch(&run_state->slots[slot].wakeups, 1, __ATOMIC_SEQ_CST);
    SYSCALL(futex, &run_state->slots[slot].wakeups, FUTEX_WAKE, 1);
}

/* Returns 0 if nobody is ready. */
static uint32_t next_in_circle(void) {
    uint32_t last = LOAD(run_state->last_holder);
    for (uint32_t step = 0; step < RUN_STATE_SLOTS; step++) {
        uint32_t slot = (last + step) % RUN_STATE_SLOTS + 1;
        if (LOAD(run_state->slots[slot].state) == READY && LOAD(run_state->slots[slot].pid))
            return slot;
    }
    return 0;
}

/* Leaves the turn without a holder. The first process to notice that decides who is next. */
static void give_up_turn(uint32_t slot, enum slot_state state) {
    STORE(run_state->slots[slot].state, state);
    uint32_t next = REPLACE(run_state->holder, slot, 0) ? next_in_circle() : 0;
    if (next)
        wake(next);
}

static void release_slot(struct place place) {
    if (!has_slot(place))
        return;
    give_up_turn(place.slot, RUNNING);
    REPLACE(run_state->slots[place.slot].pid, place.pid, 0);
}

static bool pass_turn(uint32_t from, uint32_t to) {
    __atomic_add_fetch(&run_state->turn_count, 1, __ATOMIC_SEQ_CST);
    return REPLACE(run_state->holder, from, to);
}

enum { AWAKE = 'R', ASLEEP = 'S', UNINTERRUPTIBLE = 'D', STOPPED = 'T', TRACED = 't' };
enum { DEAD = 'Z', UNKNOWN = '?' };

/* The state's letter follows the program's name, which may itself hold brackets. */
static int kernel_state(int32_t pid) {
    char text[64];
    if (pid == PID_PENDING)
        return UNKNOWN;
    format(text, sizeof text, "/proc/%d/stat", pid);
    long fd = SYSCALL(openat, AT_FDCWD, text, O_RDONLY | O_CLOEXEC);
    long size = fd < 0 ? 0 : SYSCALL(read, fd, text, sizeof text);
    if (fd >= 0)
        SYSCALL(close, fd);
    for (long at = size - 3; at > 0; at--)
        if (text[at] == ')')
            return text[at + 2] == 'X' ? DEAD : text[at + 2];
    return SYSCALL(kill, pid, 0) == -ESRCH ? DEAD : UNKNOWN;
}

/* A process shows as dead just before its parent is signalled. Both happen under a lock of the
 * kernel's that waitid takes too. */
static void reap(struct place place) {
    siginfo_t unused;
    SYSCALL(waitid, P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT, NULL);
    release_slot(place);
}

static bool is_at_rest(struct place other) {
    struct slot *slot = &run_state->slots[other.slot];
    int state = kernel_state(other.pid);
    if (state == DEAD)
        reap(other);
    if (state == STOPPED || state == TRACED) /* it says that it is ready again when it goes on */
        REPLACE(slot->state, READY, IN_CALL);
    if (state == UNINTERRUPTIBLE)
        return LOAD(slot->state) == IN_VFORK;
    return state != DEAD && state != AWAKE && (state != ASLEEP || LOAD(slot->state) != EXITING);
}

static void nap(long nanoseconds) {
    SYSCALL(nanosleep, &(struct timespec){.tv_nsec = nanoseconds}, NULL);
}

static void evict(struct place place) {
    give_notice("a process kept the others waiting for two seconds");
    release_slot(place);
}

/* Waits until all the others are at rest. One may wake another that has been looked at already, so
 * a whole round must find nothing new. */
static void await_rest(struct place self) {
    for (unsigned others = 1, calm_rounds = 0; calm_rounds < lesser(others, 2);) {
        others = 0;
        calm_rounds++;
        for (uint32_t slot = 1; slot <= RUN_STATE_SLOTS; slot++) {
            struct place other = {slot, LOAD(run_state->slots[slot].pid)};
            if (slot == self.slot || !other.pid)
                continue;
            others++;
            for (unsigned looks = 0; !is_at_rest(other); looks++) {
                if (LOAD(run_state->holder) != self.slot) /* it was stopped, and passed over */
                    return;
                calm_rounds = 0;
                if (looks == PATIENCE_NS / NAP_NS)
                    evict(other);
                if (!has_slot(other))
                    break;
                if (looks < YIELDS_BEFORE_NAPS)
                    SYSCALL(sched_yield, 0);
                else
                    nap(NAP_NS);
            }
        }
    }
}

static uint64_t cpu_time_of(int32_t pid) {
    enum { SCHEDULED_TIME = 2 };
    struct timespec time = {0};
    SYSCALL(clock_gettime, (int)(~(uint32_t)pid << 3 | SCHEDULED_TIME), &time);
    return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

struct watch {
    bool has_begun;
    uint32_t turn;
    uint64_t cpu_time_at_start, time_asleep;
};

/* The time in which the holder waits for a CPU does not count, so that load changes nothing. */
static void watch_holder(struct watch *watch, uint32_t slot) {
    struct place holder = {slot, LOAD(run_state->slots[slot].pid)};
    uint32_t turn = LOAD(run_state->turn_count);
    if (!holder.pid) {
        REPLACE(run_state->holder, slot, 0);
        return;
    }
    uint64_t cpu_time = cpu_time_of(holder.pid);
    if (!watch->has_begun || watch->turn != turn)
        *watch = (struct watch){true, turn, cpu_time, 0};
    int state = kernel_state(holder.pid);
    watch->time_asleep += state == AWAKE ? 0 : WATCH_NS;
    if (state == DEAD)
        reap(holder);
    else if (state == STOPPED)
        give_up_turn(slot, IN_CALL);
    else if (cpu_time + watch->time_asleep > watch->cpu_time_at_start + PATIENCE_NS)
        evict(holder);
}

static void await_turn(struct place self) {
    struct slot *slot = &run_state->slots[self.slot];
    struct watch watch = {0};
    while (has_slot(self)) {
        uint32_t wakeups = LOAD(slot->wakeups);
        STORE(slot->state, READY);
        uint32_t holder = LOAD(run_state->holder);
        if (holder == self.slot) {
            STORE(slot->state, RUNNING);
            STORE(run_state->last_holder, self.slot);
            break;
        }
        if (!holder && REPLACE(run_state->holder, 0, self.slot)) {
            await_rest(self);
            uint32_t next = next_in_circle();
            if (pass_turn(self.slot, next) && next != self.slot)
                wake(next);
        } else if (holder && SYSCALL(futex, &slot->wakeups, FUTEX_WAIT, wakeups,
                                     &(struct timespec){.tv_nsec = WATCH_NS}) == -ETIMEDOUT) {
            if (holder == LOAD(run_state->holder))
                watch_holder(&watch, holder);
        }
    }
    local_calls = 0;
}

void turns_start(struct run_state *shared) {
    run_state = shared;
    struct place self = find_place();
    self.slot = self.slot ? self.slot : take_slot(self.pid);
    if (self.slot)
        give_up_turn(self.slot, IN_CALL);
    await_turn(self);
}

void turns_leave(void) {
    if (run_state)
        release_slot(find_place());
}

/* The child has the first turn, since after vfork its parent cannot take one. */
static long clone_in_turn(struct vm_thread *thread, struct isa_call *call, struct place self) {
    uint64_t flags = clone_flags(call);
    if (flags & (CLONE_THREAD | CLONE_FILES) || (flags & (CLONE_VM | CLONE_VFORK)) == CLONE_VM) {
        give_notice("the program starts threads");
        release_slot(self);
        return syscalls_carry_out(thread, call);
    }
    uint32_t child = slot_for_child = take_slot(PID_PENDING);
    if (!child)
        return syscalls_carry_out(thread, call);
    STORE(run_state->slots[self.slot].state, flags & CLONE_VFORK ? IN_VFORK : IN_CALL);
    STORE(run_state->last_holder, child);
    pass_turn(self.slot, child);
    long result = syscalls_carry_out(thread, call);
    if (!result) {
        find_place();
        return 0;
    }
    slot_for_child = 0;
    if (result < 0)
        release_slot((struct place){child, PID_PENDING});
    else
        REPLACE(run_state->slots[child].pid, PID_PENDING, (int32_t)result);
    await_turn(self);
    return result;
}

/* The kernel would close them in a burst, of which a poll in another process sees any part. */
static void hang_up_one_by_one(struct place self) {
    for (int fd = 0; fd < USUAL_DESCRIPTORS; fd++) {
        struct stat status = {0};
        SYSCALL(fstat, fd, &status);
        if (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)) {
            SYSCALL(close, fd);
            await_rest(self);
        }
    }
}

static long exit_in_turn(struct vm_thread *thread, struct isa_call *call, struct place self) {
    uint64_t mask;
    if (!signals_block(thread, &mask))
        return ISA_NOT_STARTED;
    hang_up_one_by_one(self);
    give_up_turn(self.slot, EXITING);
    return syscalls_carry_out(thread, call);
}

static bool is_plain_or_missing(uint64_t directory, uint64_t path, int flags) {
    struct stat status = {0};
    return SYSCALL(newfstatat, directory, path, &status, flags) || S_ISREG(status.st_mode) ||
           S_ISDIR(status.st_mode);
}

/* A local call neither waits for another process nor gives one something to read. */
static bool is_local(const struct isa_call *call, enum syscall_turn turn) {
    const uint64_t *a = call->arguments;
    switch (turn) {
    case TURN_KEPT_IF_FILE:
        return is_plain_or_missing(a[0], (uintptr_t) "", AT_EMPTY_PATH);
    case TURN_KEPT_IF_PATH:
        return is_plain_or_missing(syscall_path_directory(call), a[syscall_path_index(call)], 0);
    case TURN_KEPT_UNLESS_LOCK:
        return (int)a[1] != F_SETLKW && (int)a[1] != F_OFD_SETLKW;
    default:
        return turn == TURN_KEPT;
    }
}

long turns_call(struct vm_thread *thread, struct isa_call *call) {
    if (!run_state)
        return syscalls_carry_out(thread, call);
    struct place self = find_place();
    enum syscall_turn turn = syscall_rule(call)->turn;
    /* The runtime sleeps during an exec, but is not at rest. turns_start gives up that turn. */
    if (!self.slot || turn == TURN_EXEC ||
        (is_local(call, turn) && ++local_calls < LOCAL_CALLS_IN_A_TURN))
        return syscalls_carry_out(thread, call);
    if (turn == TURN_CLONE)
        return clone_in_turn(thread, call, self);
    if (turn == TURN_EXIT)
        return exit_in_turn(thread, call, self);
    give_up_turn(self.slot, IN_CALL);
    long result = syscalls_carry_out(thread, call);
    await_turn(self);
    return result;
}
