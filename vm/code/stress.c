/* The timer of --stress-signals, which is made anew after each system call of the guest's. Runs
 * outside generated code. */
#include "vm/code/stress.h"

#include "vm/linux/signal_catch.h"
#include "vm/tool.h"

#include <time.h>

enum { TICK_SIGNAL = SIGBUS }; /* the runtime always handles it */

static uint32_t period_us;

void stress_init(uint32_t period) {
    period_us = period;
}

bool stress_is_tick(const siginfo_t *info) {
    return info->si_code == SI_TIMER && info->si_value.sival_ptr == &period_us;
}

/* A timer that lives only between two system calls needs no care at fork, exec or exit. */
void stress_start(struct vm_thread *thread) {
    if (!period_us)
        return;
    struct sigevent event = {.sigev_value.sival_ptr = &period_us,
                             .sigev_signo = TICK_SIGNAL,
                             .sigev_notify = SIGEV_THREAD_ID};
    event._sigev_un._tid = thread->tid;
    struct timespec period = {period_us / 1000000, period_us % 1000000 * 1000L};
    struct itimerspec setting = {period,
                                 thread->stress_left.tv_nsec ? thread->stress_left : period};
    if (SYSCALL(timer_create, CLOCK_MONOTONIC, &event, &thread->stress_timer))
        thread->stress_timer = -1;
    SYSCALL(timer_settime, thread->stress_timer, 0, &setting, 0);
}

void stress_stop(struct vm_thread *thread) {
    if (!period_us)
        return;
    struct itimerspec setting = {0};
    SYSCALL(timer_gettime, thread->stress_timer, &setting);
    SYSCALL(timer_delete, thread->stress_timer);
    thread->stress_left = setting.it_value;
    /* A tick that the guest has blocked must not stay for it to find. */
    uint64_t tick = SIGNAL_BIT(TICK_SIGNAL);
    siginfo_t info = {0};
    if (SYSCALL(rt_sigtimedwait, &tick, &info, &(struct timespec){0}, sizeof tick) > 0 &&
        !stress_is_tick(&info))
        signal_requeue(thread, &info);
}

void stress_visit_handler(struct vm_thread *thread) {
    if (!isa_rehearse_signal(&thread->cpu, &thread->pending))
        vm_fail("the stress signal's frame came back damaged");
}
