/* Does the runtime's work with descriptors in a helper thread that has its own copy of the table.
 * The helper uses the caller's stack and struct vm_thread, while the caller waits as for vfork.
 * Runs outside generated code. */
#include "vm/linux/descriptors.h"

#include "vm/linux/limits.h"
#include "vm/linux/signal_catch.h"
#include "vm/linux/syscalls.h"
#include "vm/repeatable/repeatable.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

enum { HELPER_STACK_SIZE = 1 << 17 };

struct job {
    struct vm_thread *thread;
    struct descriptor_need need;
    long (*function)(void *);
    void *argument;
    uint64_t mask;
    long result;
};

bool descriptors_have_locks;
static bool is_shared_between_processes;

void descriptors_note_clone(struct vm_thread *thread, uint64_t flags) {
    thread->shares_descriptors |= flags & CLONE_FILES;
    is_shared_between_processes |= (flags & (CLONE_FILES | CLONE_THREAD)) == CLONE_FILES;
}

long descriptors_control(struct vm_thread *thread, struct isa_call *call) {
    int command = (int)call->arguments[1];
    if (command == F_SETLK || command == F_SETLKW)
        descriptors_have_locks = true;
    return syscalls_pass_on(thread, call);
}

static int soft_limit(void) {
    struct rlimit limit = {0};
    SYSCALL(prlimit64, 0, RLIMIT_NOFILE, NULL, &limit);
    return (int)lesser(limit.rlim_cur, INT32_MAX);
}

/* The highest numbers are the likeliest to be free. */
static unsigned count_missing(unsigned needed) {
    for (int fd = soft_limit(); needed && fd--;)
        needed -= SYSCALL(fcntl, fd, F_GETFD) == -EBADF;
    return needed;
}

/* Returns how many are still missing. */
static unsigned close_some(struct descriptor_need need) {
    unsigned missing = count_missing(need.count);
    for (int fd = 0, end = missing ? soft_limit() : 0; missing && fd < end; fd++)
        if (fd != need.kept && (!need.for_exec || SYSCALL(fcntl, fd, F_GETFD) == FD_CLOEXEC))
            missing -= !SYSCALL(close, fd);
    return missing;
}

void descriptors_restore_limit(struct vm_thread *thread) {
    if (thread->has_lifted_open_files)
        limits_restore_soft(RLIMIT_NOFILE, thread->open_files);
    thread->has_lifted_open_files = false;
}

static long call_beyond_limit(struct vm_thread *thread, const struct job *job) {
    thread->open_files = limits_lift_soft(RLIMIT_NOFILE);
    thread->has_lifted_open_files = true;
    long result = job->function(job->argument);
    descriptors_restore_limit(thread);
    return result;
}

static void run_job(void *argument) {
    struct job *job = argument;
    struct vm_thread *thread = job->thread;
    isa_thread_install(&thread->cpu);
    bool is_short = close_some(job->need);
    if (job->need.for_exec) /* which hands the mask on */
        signal_set_mask(job->mask);
    job->result = is_short ? call_beyond_limit(thread, job) : job->function(job->argument);
    uint64_t unused;
    signals_block(thread, &unused);
    SYSCALL(exit, 0);
}

/* Returns false if the kernel refuses a thread. */
static __attribute__((noinline)) bool run_in_helper(struct vm_thread *thread, struct job *job) {
    _Alignas(16) char stack[HELPER_STACK_SIZE];
    uint64_t flags = CLONE_VM | CLONE_VFORK | CLONE_THREAD | CLONE_SIGHAND | CLONE_FS |
                     CLONE_SYSVSEM | CLONE_UNTRACED;
    signals_block(thread, &job->mask);
    thread->is_in_helper = true;
    long helper = isa_clone(&(struct isa_call){SYS_clone, {flags, (uintptr_t)stack + sizeof stack}},
                            run_job, job);
    thread->is_in_helper = false;
    if (helper > 0)
        system_await_thread_gone(helper);
    /* A signal that an exec's helper has caught keeps the others blocked until it is delivered. */
    if (!job->need.for_exec || !thread->cpu.interrupted)
        signal_set_mask(job->mask);
    return helper > 0;
}

/* A helper that execs takes over the process, but not what belongs to this thread or its table. */
static bool exec_by_helper_loses_something(void) {
    uint64_t pending = 0;
    int death_signal = 0;
    siginfo_t child;
    SYSCALL(rt_sigpending, &pending, sizeof pending);
    SYSCALL(prctl, PR_GET_PDEATHSIG, &death_signal);
    return descriptors_have_locks || pending || death_signal ||
           !SYSCALL(waitid, P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT | __WALL | __WNOTHREAD);
}

/* Other threads do not outlive an exec, but another process would keep our descriptors for good.
 * Under --repeatable no other thread runs meanwhile. */
static bool must_hide(const struct vm_thread *thread, bool for_exec) {
    bool has_company = !thread_is_alone() || thread->is_retired; /* which no longer counts */
    return thread->shares_descriptors &&
           (is_shared_between_processes ||
            (has_company && !repeatable_is_on && !(for_exec && exec_by_helper_loses_something())));
}

long descriptors_provide(struct vm_thread *thread, struct descriptor_need need,
                         long (*function)(void *), void *argument) {
    struct job job = {thread, need, function, argument, 0, 0};
    if (thread->is_in_helper || (!must_hide(thread, need.for_exec) && !count_missing(need.count)))
        return function(argument);
    if (run_in_helper(thread, &job))
        return job.result;
    return count_missing(need.count) ? call_beyond_limit(thread, &job) : function(argument);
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

void descriptors_after_fork(struct vm_thread *thread, uint64_t flags) {
    table_lock = (struct lock){0}; /* its holder may be a thread that was not copied */
    if (!(flags & CLONE_FILES))
        thread->shares_descriptors = is_shared_between_processes = descriptors_have_locks = false;
}
