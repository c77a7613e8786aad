/* See side_thread.h. No signal has a handler yet, so the thread needs no mask of its own. A seccomp
 * filter may kill a process that chooses its CPUs, so under one there is no side thread. */
#include "vm/snapshot/side_thread.h"

#include "isa/isa.h"

#include <linux/futex.h>
#include <linux/prctl.h>
#include <linux/sched.h>

enum { STACK_SIZE = 8 << 10, MOST_CPUS = 1024 };

struct job {
    void (*work)(void *context, bool is_side);
    void *context;
    uint32_t is_running; /* the kernel clears it when the thread exits */
};

struct cpus {
    uint64_t words[MOST_CPUS / 64];
};

static void run_job(void *argument) {
    const struct job *job = argument;
    job->work(job->context, true);
    SYSCALL(exit, 0);
}

/* Returns false unless this thread may run on other CPUs than its present one. */
static bool split_cpus(struct cpus *here, struct cpus *others) {
    unsigned cpu = MOST_CPUS;
    SYSCALL(getcpu, &cpu, NULL, NULL);
    if (cpu >= MOST_CPUS || SYSCALL(sched_getaffinity, 0, sizeof *others, others) < 0)
        return false;
    here->words[cpu / 64] = UINT64_C(1) << cpu % 64;
    uint64_t any = 0;
    for (size_t i = 0; i < LENGTH_OF(others->words); i++)
        any |= others->words[i] &= ~here->words[i];
    return any;
}

/* The kernel may start the thread on this CPU though another is idle, so it is told where to run.
 * In case that one is busy, the thread is brought here once this one has nothing more to do. */
void side_thread_share(void (*work)(void *context, bool is_side), void *context) {
    _Alignas(16) char stack[STACK_SIZE];
    struct job job = {work, context, true};
    struct cpus here = {0}, others = {0};
    long tid = -1;
    if (!SYSCALL(prctl, PR_GET_SECCOMP) && split_cpus(&here, &others))
        tid = isa_clone(
            &(struct isa_call){SYS_clone,
                               {CLONE_VM | CLONE_THREAD | CLONE_SIGHAND | CLONE_FS | CLONE_FILES |
                                    CLONE_SYSVSEM | CLONE_UNTRACED | CLONE_CHILD_CLEARTID,
                                (uintptr_t)stack + sizeof stack, 0,
                                /* Architectures differ in which of these it is. */
                                (uintptr_t)&job.is_running, (uintptr_t)&job.is_running}},
            run_job, &job);
    if (tid > 0)
        SYSCALL(sched_setaffinity, tid, sizeof others, &others);
    work(context, false);
    if (tid <= 0)
        return;
    if (__atomic_load_n(&job.is_running, __ATOMIC_ACQUIRE))
        SYSCALL(sched_setaffinity, tid, sizeof here, &here);
    while (__atomic_load_n(&job.is_running, __ATOMIC_ACQUIRE))
        SYSCALL(futex, &job.is_running, FUTEX_WAIT, true, NULL);
    system_await_thread_gone(tid);
}
