/* TPIDR_EL0 is the program's own: it survives system calls and signals, and clone sets or copies
   it. So do the registers that a system call must keep. */
#include "tests/guests/check.h"

#include <sched.h>

static uint64_t thread_pointer(void) {
    uint64_t value;
    asm volatile("mrs %0, tpidr_el0" : "=r"(value));
    return value;
}

static void set_thread_pointer(uint64_t value) {
    asm volatile("msr tpidr_el0, %0" : : "r"(value) : "memory");
}

static volatile uint64_t seen;

static void look(int sig, siginfo_t *info, void *context) {
    seen = thread_pointer();
}

static int look_in_child(void *unused) {
    seen = thread_pointer();
    return 0;
}

static int is_wanted_one(void *wanted) {
    return thread_pointer() == (uintptr_t)wanted;
}

/* Returns the sum of x8 to x18 after the call, which were set to the call's number. */
static uint64_t signal_self(long pid) {
    register uint64_t x0 asm("x0") = pid;
    asm volatile(".irp n, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18; mov x\\n, %1; .endr\n"
                 "mov x1, %2; svc #0\n"
                 ".irp n, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18; add x0, x0, x\\n; .endr"
                 : "+r"(x0)
                 : "i"(SYS_kill), "i"(SIGUSR1)
                 : "x1", "x8", "x9", "x10", "x11", "x12", "x13", "x14", "x15", "x16", "x17", "x18",
                   "memory");
    return x0;
}

int main(void) {
    static _Alignas(16) char stack[1 << 16];
    const uint64_t own = thread_pointer(), odd = 0x123456789abcdef;
    long pid = getpid();
    on_signal(SIGUSR1, look, 0);
    set_thread_pointer(odd);
    uint64_t sum = signal_self(pid), kept = thread_pointer();
    set_thread_pointer(own);
    CHECK(sum == UINT64_C(11) * SYS_kill && kept == odd && seen == odd);

    char *top = stack + sizeof stack;
    CHECK(wait_status(clone(look_in_child, top, CLONE_VM | SIGCHLD, NULL)) == 0 && seen == own);
    CHECK(wait_status(clone(look_in_child, top, CLONE_VM | CLONE_SETTLS | SIGCHLD, NULL, NULL,
                            (void *)odd)) == 0);
    CHECK(seen == odd && thread_pointer() == own);
    CHECK(WEXITSTATUS(wait_status(
        clone(is_wanted_one, top, CLONE_SETTLS | SIGCHLD, (void *)odd, NULL, (void *)odd))));
    return 0;
}
