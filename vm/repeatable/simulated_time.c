/* See simulated_time.h. Runs outside generated code, without the vm's lock.
 *
 * The kernel first carries out a call that reads a clock, and so checks its arguments; then the
 * answer is overwritten. A deadline is moved to lie as far ahead of the real clock as it lay ahead
 * of the simulated one. */
#include "vm/repeatable/simulated_time.h"

#include "vm/linux/timeouts.h"
#include "vm/tool.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <sys/time.h>
#include <sys/times.h>
#include <time.h>

#define CLOCK_TICK (10 * MILLISECOND) /* of times() */

/* Where the clocks start. With a date in the future, programs would delete files as stale. */
#define START_OF_REAL_TIME (UINT64_C(1577836800) * SECOND) /* 2020-01-01 00:00 UTC */
#define START_OF_UPTIME (1000 * SECOND)

#define SHORTEST_REAL_WAIT (200 * MICROSECOND)

enum { THREAD_CLOCK_BIT = 4 };

static uint64_t cycles_per_microsecond;
static uint64_t process_cycles, waited_ns;
/* Timers fire in real time. A program that waits for one must see its clock catch up. */
static bool has_timer;

void simulated_time_start(uint64_t elapsed_ns, uint32_t megahertz) {
    waited_ns = elapsed_ns;
    cycles_per_microsecond = megahertz;
}

static uint64_t to_nanoseconds(uint64_t cycles) {
    return cycles / cycles_per_microsecond * MICROSECOND +
           cycles % cycles_per_microsecond * MICROSECOND / cycles_per_microsecond;
}

static uint64_t cycles_of_process(struct vm_thread *thread) {
    /* A thread's count starts anew after a fork, and when its memory is reused. */
    uint64_t cycles = tool_thread_cycles(thread), before = thread->cycles_in_clock;
    thread->cycles_in_clock = cycles;
    return __atomic_add_fetch(&process_cycles, cycles - (cycles < before ? 0 : before),
                              __ATOMIC_RELAXED);
}

uint64_t simulated_time_elapsed(struct vm_thread *thread) {
    return to_nanoseconds(cycles_of_process(thread)) +
           __atomic_load_n(&waited_ns, __ATOMIC_RELAXED);
}

uint64_t simulated_time_stamp(void) {
    uint64_t waited = START_OF_UPTIME + __atomic_load_n(&waited_ns, __ATOMIC_RELAXED);
    return cycles_of_process(vm_current_thread()) + waited / MICROSECOND * cycles_per_microsecond;
}

/* Threads that wait side by side move the clock once. */
static void advance_to(struct vm_thread *thread, uint64_t elapsed) {
    uint64_t running = to_nanoseconds(cycles_of_process(thread));
    uint64_t waited = __atomic_load_n(&waited_ns, __ATOMIC_RELAXED);
    while (running + waited < elapsed &&
           !__atomic_compare_exchange_n(&waited_ns, &waited, elapsed - running, true,
                                        __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        continue;
}

static uint64_t read_clock(struct vm_thread *thread, int clock) {
    if (clock == CLOCK_THREAD_CPUTIME_ID || (clock < 0 && clock & THREAD_CLOCK_BIT))
        return to_nanoseconds(tool_thread_cycles(thread));
    if (clock == CLOCK_PROCESS_CPUTIME_ID || clock < 0)
        return to_nanoseconds(cycles_of_process(thread));
    bool is_date = clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE ||
                   clock == CLOCK_REALTIME_ALARM || clock == CLOCK_TAI;
    return (is_date ? START_OF_REAL_TIME : START_OF_UPTIME) + simulated_time_elapsed(thread);
}

/* A timespec or a timeval: seconds, and a fraction of one in some unit. */
static struct timespec split(uint64_t nanoseconds, uint64_t unit) {
    return (struct timespec){(time_t)(nanoseconds / SECOND), (long)(nanoseconds % SECOND / unit)};
}

static void put(uint64_t address, const void *value, size_t size) {
    if (address)
        vm_write(address, value, size);
}

static void put_time(uint64_t address, uint64_t nanoseconds, uint64_t unit) {
    struct timespec time = split(nanoseconds, unit);
    put(address, &time, sizeof time);
}

static void put_usage(uint64_t address, uint64_t user_ns) {
    put(address, &(struct rusage){0}, sizeof(struct rusage));
    put_time(address, user_ns, MICROSECOND);
}

/* Reading a file changes its access time, and pipes and terminals are stamped as they are used. */
static bool keeps_its_times(unsigned mode) {
    return S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode);
}

static void settle_file_times(uint64_t address) {
    struct stat status;
    if (!vm_read(&status, address, sizeof status))
        return;
    if (!keeps_its_times(status.st_mode))
        status.st_ctim = status.st_mtim = split(START_OF_REAL_TIME, 1);
    status.st_atim = status.st_mtim;
    put(address, &status, sizeof status);
}

static void settle_extended_file_times(uint64_t address) {
    struct statx status;
    if (!vm_read(&status, address, sizeof status))
        return;
    if (!keeps_its_times(status.stx_mode))
        status.stx_ctime = status.stx_mtime =
            (struct statx_timestamp){.tv_sec = START_OF_REAL_TIME / SECOND};
    status.stx_atime = status.stx_mtime;
    put(address, &status, sizeof status);
}

/* Returns the call's result. */
static long overwrite_answer(struct vm_thread *thread, const struct isa_call *call, long result) {
    const uint64_t *a = call->arguments;
    uint64_t answer = a[syscall_rule(call)->time.index];
    switch ((enum syscall_time)syscall_rule(call)->time.form) {
    case NO_TIME:
        break;
    case TIME_OF_CLOCK:
        put_time(answer, read_clock(thread, (int)a[0]), 1);
        break;
    case TIME_RESOLUTION:
        put_time(answer, 1, 1);
        break;
    case TIME_OF_DAY:
        put_time(answer, read_clock(thread, CLOCK_REALTIME), MICROSECOND);
        break;
    case TIME_IN_SECONDS:
        result = (long)(read_clock(thread, CLOCK_REALTIME) / SECOND);
        put(answer, &result, sizeof result);
        break;
    case TIME_IN_STAT:
        settle_file_times(answer);
        break;
    case TIME_IN_STATX:
        settle_extended_file_times(answer);
        break;
    case TIME_IN_TICKS:
        put(answer,
            &(struct tms){.tms_utime =
                              (long)(read_clock(thread, CLOCK_PROCESS_CPUTIME_ID) / CLOCK_TICK)},
            sizeof(struct tms));
        return (long)(read_clock(thread, CLOCK_MONOTONIC) / CLOCK_TICK);
    case TIME_USED: {
        int clock = (int)a[0] == RUSAGE_THREAD ? CLOCK_THREAD_CPUTIME_ID : CLOCK_PROCESS_CPUTIME_ID;
        put_usage(answer, (int)a[0] == RUSAGE_CHILDREN ? 0 : read_clock(thread, clock));
        break;
    }
    case TIME_USED_IF_REAPED:
        put_usage(result ? answer : 0, 0);
        break;
    case TIME_USED_BY_CHILD:
        put_usage(answer, 0);
        break;
    case TIME_SINCE_BOOT: /* the uptime and the load averages */
        put(answer,
            &(struct sysinfo){.uptime = (long)(read_clock(thread, CLOCK_BOOTTIME) / SECOND)},
            offsetof(struct sysinfo, totalram));
        break;
    }
    return result;
}

static uint64_t time_until(struct vm_thread *thread, int clock, uint64_t deadline) {
    return deadline - lesser(deadline, read_clock(thread, clock));
}

/* Turns a timer's deadline into a delay. Its clock is not named, but the dates are far apart. */
static long set_timer(struct vm_thread *thread, struct isa_call call) {
    struct itimerspec setting;
    struct syscall_argument timer = syscall_rule(&call)->timeout;
    has_timer = true;
    if (timer.form == SETS_TIMER && call.arguments[1] & TIMER_ABSTIME &&
        vm_read(&setting, call.arguments[timer.index], sizeof setting) &&
        timespec_is_valid(setting.it_value, 1) && timespec_to_ns(setting.it_value, 1)) {
        uint64_t deadline = timespec_to_ns(setting.it_value, 1);
        int clock = deadline > START_OF_REAL_TIME / 2 ? CLOCK_REALTIME : CLOCK_MONOTONIC;
        setting.it_value = split(greater(time_until(thread, clock, deadline), 1), 1);
        call.arguments[1] = 0;
        call.arguments[timer.index] = (uintptr_t)&setting;
    }
    return isa_guest_call(&call);
}

static long wait_for_real(struct vm_thread *thread, struct isa_call call, struct timeout timeout,
                          bool has_timeout, uint64_t length) {
    uint64_t start = simulated_time_elapsed(thread), real_start = real_clock_ns(CLOCK_MONOTONIC);
    struct timespec real_deadline;
    if (has_timeout && timeout.is_deadline) {
        length = time_until(thread, timeout.clock, length);
        start = simulated_time_elapsed(thread);
        real_deadline = split(real_clock_ns(timeout.clock) + length, 1);
        call.arguments[timeout.argument] = (uintptr_t)&real_deadline;
    }
    long result = isa_guest_call(&call);
    uint64_t real_length = real_clock_ns(CLOCK_MONOTONIC) - real_start;
    bool child_ended_wait = thread->cpu.interrupted && thread->pending.info.si_signo == SIGCHLD;
    if (has_timeout && result == timeout.result)
        advance_to(thread, start + length);
    else if ((result == -EINTR && !child_ended_wait) ||
             (has_timer && real_length >= SHORTEST_REAL_WAIT))
        advance_to(thread, start + real_length);
    else if (has_timeout && timeout.is_written_to)
        put_time(call.arguments[timeout.argument], length, timeout.unit);
    return result;
}

long simulated_time_call(struct vm_thread *thread, const struct isa_call *call) {
    enum syscall_timeout form = syscall_rule(call)->timeout.form;
    if (form == SETS_TIMER || form == SETS_INTERVAL_TIMER)
        return set_timer(thread, *call);
    struct timeout timeout = timeout_of(call);
    uint64_t length = 0;
    bool has_timeout = timeout_read(call, timeout, &length);
    long result = has_timeout || has_timer
                      ? wait_for_real(thread, *call, timeout, has_timeout, length)
                      : isa_guest_call(call);
    return result < 0 ? result : overwrite_answer(thread, call, result);
}
