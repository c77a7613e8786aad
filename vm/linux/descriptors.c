/* Frees descriptors for a fork or an exec by doing the job in a helper thread that has its own
 * copy of the table. The helper uses the caller's stack and struct vm_thread, while the caller
 * waits as for vfork. Runs in a system call of the guest's. */
#include "vm/linux/descriptors.h"

#include "vm/linux/signal_catch.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <sys/resource.h>

enum { MOST_NEEDED = 8, HELPER_STACK_SIZE = 1 << 17 };

struct job {
    struct descriptor_need need;
    long (*function)(void *);
    void *argument;
    uint64_t mask;
    long result;
};

static bool are_free(unsigned count) {
    long taken[MOST_NEEDED];
    unsigned got = 0;
    while (got < count && (taken[got] = SYSCALL(eventfd2, 0, O_CLOEXEC)) >= 0)
        got++;
    for (unsigned i = 0; i < got; i++)
        SYSCALL(close, taken[i]);
    return got == count || taken[got] != -EMFILE;
}

static void run_job(void *argument) {
    struct job *job = argument;
    struct rlimit limit = {0};
    SYSCALL(prlimit64, 0, RLIMIT_NOFILE, NULL, &limit);
    unsigned closed = 0;
    for (int fd = 0; closed < job->need.count && (rlim_t)fd < limit.rlim_cur; fd++)
        if (!job->need.for_exec ||
            (fd != job->need.kept && SYSCALL(fcntl, fd, F_GETFD) == FD_CLOEXEC))
            closed += !SYSCALL(close, fd);
    signal_set_mask(job->mask); /* an exec hands it on */
    job->result = job->function(job->argument);
    uint64_t unused;
    signals_block(vm_current_thread(), &unused);
    SYSCALL(exit, 0);
}

static __attribute__((noinline)) long run_in_helper(struct vm_thread *thread, struct job *job) {
    _Alignas(16) char stack[HELPER_STACK_SIZE];
    uint64_t flags =
        CLONE_VM | CLONE_VFORK | CLONE_THREAD | CLONE_SIGHAND | CLONE_FS | CLONE_SYSVSEM;
    if (!signals_block(thread, &job->mask))
        return ISA_NOT_STARTED;
    long started = isa_clone(
        &(struct isa_call){SYS_clone, {flags, (uintptr_t)stack + sizeof stack}}, run_job, job);
    if (!thread->cpu.interrupted)
        signal_set_mask(job->mask);
    return started < 0 ? job->function(job->argument) : job->result;
}

long descriptors_provide(struct vm_thread *thread, struct descriptor_need need,
                         long (*function)(void *), void *argument) {
    RUNTIME_CHECK(need.count <= MOST_NEEDED);
    return are_free(need.count)
               ? function(argument)
               : run_in_helper(thread, &(struct job){need, function, argument, 0, 0});
}

static struct lock table_lock;

void descriptors_lock(const struct vm_thread *thread) {
    if (thread->owns_process)
        lock_take(&table_lock);
}

void descriptors_unlock(const struct vm_thread *holder) {
    if (lock_is_held_by(&table_lock, holder->serial))
        lock_release(&table_lock);
}

void descriptors_reset_lock(void) {
    table_lock = (struct lock){0};
}
