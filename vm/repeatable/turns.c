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

enum seat_state { RUNNING, IN_CALL, IN_VFORK, EXITING, READY };
enum { UNBORN = -1 }; /* in place of a pid */
enum { PATIENCE_NS = 2000000000, WATCH_NS = 20000000, NAP_NS = 50000, YIELDS_BEFORE_NAPS = 20 };
/* A loop that polls with calls which wake nobody must let the others run too. */
enum { LOCAL_CALLS_IN_A_TURN = 64 };
enum { USUAL_DESCRIPTORS = 64 };

struct place {
    uint32_t seat; /* 0 for none */
    int32_t pid;
};

static struct run_state *run_state;
static uint32_t seat_for_child; /* while a clone is under way */
static unsigned local_calls;

static void give_notice(const char *reason) {
    char text[160];
    format(text, sizeof text, "counts may vary despite --repeatable: %s", reason);
    tool_notice(text);
}

static struct place find_place(void) {
    struct place place = {1, (int32_t)SYSCALL(getpid, 0)};
    for (; place.seat <= RUN_STATE_SLOTS; place.seat++)
        if (LOAD(run_state->seats[place.seat].pid) == place.pid)
            return place;
    place.seat = seat_for_child;
    seat_for_child = 0;
    if (place.seat) /* its parent may have just done the same */
        REPLACE(run_state->seats[place.seat].pid, UNBORN, place.pid);
    return place;
}

static bool is_seated(struct place place) {
    return place.seat && LOAD(run_state->seats[place.seat].pid) == place.pid;
}

static uint32_t take_seat(int32_t pid) {
    for (uint32_t seat = 1; seat <= RUN_STATE_SLOTS; seat++)
        if (REPLACE(run_state->seats[seat].pid, 0, pid))
            return seat;
    give_notice("too many processes ran at once");
    return 0;
}

static void ring(uint32_t seat) {
    __atomic_add_fetch(&run_state->seats[seat].bell, 1, __ATOMIC_SEQ_CST);
    SYSCALL(futex, &run_state->seats[seat].bell, FUTEX_WAKE, 1);
}

/* Returns 0 if nobody is ready. */
static uint32_t next_in_circle(void) {
    uint32_t last = LOAD(run_state->last_holder);
    for (uint32_t step = 0; step < RUN_STATE_SLOTS; step++) {
        uint32_t seat = (last + step) % RUN_STATE_SLOTS + 1;
        if (LOAD(run_state->seats[seat].state) == READY && LOAD(run_state->seats[seat].pid))
            return seat;
    }
    return 0;
}

/* Whoever wakes first then decides whose turn it is. */
static void give_up_turn(uint32_t seat, enum seat_state state) {
    STORE(run_state->seats[seat].state, state);
    uint32_t next = REPLACE(run_state->holder, seat, 0) ? next_in_circle() : 0;
    if (next)
        ring(next);
}

static void vacate(struct place place) {
    if (!is_seated(place))
        return;
    give_up_turn(place.seat, RUNNING);
    REPLACE(run_state->seats[place.seat].pid, place.pid, 0);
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
    if (pid == UNBORN)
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
static void bury(struct place place) {
    siginfo_t unused;
    SYSCALL(waitid, P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT, NULL);
    vacate(place);
}

static bool is_at_rest(struct place other) {
    struct seat *seat = &run_state->seats[other.seat];
    int state = kernel_state(other.pid);
    if (state == DEAD)
        bury(other);
    if (state == STOPPED || state == TRACED) /* it says that it is ready again when it goes on */
        REPLACE(seat->state, READY, IN_CALL);
    if (state == UNINTERRUPTIBLE)
        return LOAD(seat->state) == IN_VFORK;
    return state != DEAD && state != AWAKE && (state != ASLEEP || LOAD(seat->state) != EXITING);
}

static void nap(long nanoseconds) {
    SYSCALL(nanosleep, &(struct timespec){.tv_nsec = nanoseconds}, NULL);
}

static void evict(struct place place) {
    give_notice("a process kept the others waiting for two seconds");
    vacate(place);
}

/* Waits until all the others are at rest. One may wake another that has been looked at already, so
 * a whole round must find nothing new. */
static void await_rest(struct place self) {
    for (unsigned others = 1, calm_rounds = 0; calm_rounds < lesser(others, 2);) {
        others = 0;
        calm_rounds++;
        for (uint32_t seat = 1; seat <= RUN_STATE_SLOTS; seat++) {
            struct place other = {seat, LOAD(run_state->seats[seat].pid)};
            if (seat == self.seat || !other.pid)
                continue;
            others++;
            for (unsigned looks = 0; !is_at_rest(other); looks++) {
                if (LOAD(run_state->holder) != self.seat) /* it was stopped, and passed over */
                    return;
                calm_rounds = 0;
                if (looks == PATIENCE_NS / NAP_NS)
                    evict(other);
                if (!is_seated(other))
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
static void watch_holder(struct watch *watch, uint32_t seat) {
    struct place holder = {seat, LOAD(run_state->seats[seat].pid)};
    uint32_t turn = LOAD(run_state->turn_count);
    if (!holder.pid) {
        REPLACE(run_state->holder, seat, 0);
        return;
    }
    uint64_t cpu_time = cpu_time_of(holder.pid);
    if (!watch->has_begun || watch->turn != turn)
        *watch = (struct watch){true, turn, cpu_time, 0};
    int state = kernel_state(holder.pid);
    watch->time_asleep += state == AWAKE ? 0 : WATCH_NS;
    if (state == DEAD)
        bury(holder);
    else if (state == STOPPED)
        give_up_turn(seat, IN_CALL);
    else if (cpu_time + watch->time_asleep > watch->cpu_time_at_start + PATIENCE_NS)
        evict(holder);
}

static void await_turn(struct place self) {
    struct seat *seat = &run_state->seats[self.seat];
    struct watch watch = {0};
    while (is_seated(self)) {
        uint32_t bell = LOAD(seat->bell);
        STORE(seat->state, READY);
        uint32_t holder = LOAD(run_state->holder);
        if (holder == self.seat) {
            STORE(seat->state, RUNNING);
            STORE(run_state->last_holder, self.seat);
            break;
        }
        if (!holder && REPLACE(run_state->holder, 0, self.seat)) {
            await_rest(self);
            uint32_t next = next_in_circle();
            if (pass_turn(self.seat, next) && next != self.seat)
                ring(next);
        } else if (holder && SYSCALL(futex, &seat->bell, FUTEX_WAIT, bell,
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
    self.seat = self.seat ? self.seat : take_seat(self.pid);
    if (self.seat)
        give_up_turn(self.seat, IN_CALL);
    await_turn(self);
}

void turns_leave(void) {
    if (run_state)
        vacate(find_place());
}

/* The child has the first turn, since after vfork its parent cannot take one. */
static long clone_in_turn(struct vm_thread *thread, struct isa_call *call, struct place self) {
    uint64_t flags = clone_flags(call);
    if (flags & (CLONE_THREAD | CLONE_FILES) || (flags & (CLONE_VM | CLONE_VFORK)) == CLONE_VM) {
        give_notice("the program starts threads");
        vacate(self);
        return syscalls_carry_out(thread, call);
    }
    uint32_t child = seat_for_child = take_seat(UNBORN);
    if (!child)
        return syscalls_carry_out(thread, call);
    STORE(run_state->seats[self.seat].state, flags & CLONE_VFORK ? IN_VFORK : IN_CALL);
    STORE(run_state->last_holder, child);
    pass_turn(self.seat, child);
    long result = syscalls_carry_out(thread, call);
    if (!result) {
        find_place();
        return 0;
    }
    seat_for_child = 0;
    if (result < 0)
        vacate((struct place){child, UNBORN});
    else
        REPLACE(run_state->seats[child].pid, UNBORN, (int32_t)result);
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
    give_up_turn(self.seat, EXITING);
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
    if (!self.seat || turn == TURN_EXEC ||
        (is_local(call, turn) && ++local_calls < LOCAL_CALLS_IN_A_TURN))
        return syscalls_carry_out(thread, call);
    if (turn == TURN_CLONE)
        return clone_in_turn(thread, call, self);
    if (turn == TURN_EXIT)
        return exit_in_turn(thread, call, self);
    give_up_turn(self.seat, IN_CALL);
    long result = syscalls_carry_out(thread, call);
    await_turn(self);
    return result;
}
