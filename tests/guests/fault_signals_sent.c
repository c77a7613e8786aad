/* A timer sends a signal that is usually a fault's, while the program takes other signals, returns
   from them and has its memory read with faults blocked. Its mask must always be what it set. */
#include "check.h"
#include <time.h>

enum { TICKS = 4000, PERIOD_NS = 150000 };

static timer_t timer;
static volatile int ticks;

static void expect_mask(uint64_t expected) {
    uint64_t mask = 0;
    CHECK(syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &mask, sizeof mask) == 0);
    CHECK(mask == expected);
}

/* One shot at a time, so that a slow run still gets on between them. */
static void arm(void) {
    struct itimerspec once = {.it_value.tv_nsec = PERIOD_NS + ticks % 97 * 211};
    CHECK(timer_settime(timer, 0, &once, NULL) == 0);
}

static void on_tick(int sig, siginfo_t *info, void *context) {
    CHECK(!sigismember(&((ucontext_t *)context)->uc_sigmask, SIGUSR2));
    ticks++;
    arm();
}

static void on_raised(int sig, siginfo_t *info, void *context) {
    expect_mask(1 << (SIGUSR1 - 1));
}

int main(void) {
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGSEGV};
    struct sigaction action;
    sigset_t none;
    sigemptyset(&none);
    CHECK(sigprocmask(SIG_SETMASK, &none, NULL) == 0);
    on_signal(SIGSEGV, on_tick, 0);
    on_signal(SIGUSR1, on_raised, 0);
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    arm();
    while (ticks < TICKS) {
        raise(SIGUSR1);
        expect_mask(0);
        CHECK(sigaction(SIGUSR1, NULL, &action) == 0);
        expect_mask(0);
    }
    return 0;
}
