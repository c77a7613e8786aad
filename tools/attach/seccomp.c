/* Works out whether a thread's seccomp filters would let the runtime work. They judge its system
 * calls as they do the program's, and may kill the process for one. So each filter is run here for
 * each call that the runtime can make. The arguments are unknown, and a test of one is followed
 * both ways. */
#include "tools/attach/internal.h"

#include "reports/base/siphash.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

/* clang-format off */
#define NEEDED_CALLS(X) \
    X(accept4) X(bind) X(brk) X(clock_gettime) X(clone) X(close) X(dup3) X(exit) X(fcntl) \
    X(fstat) X(futex) X(getpid) X(getppid) X(getrandom) X(getrusage) X(gettid) X(kill) \
    X(listen) X(lseek) X(madvise) X(mmap) X(mprotect) X(mremap) X(munmap) X(nanosleep) \
    X(newfstatat) X(openat) X(ppoll) X(prctl) X(pread64) X(prlimit64) X(read) X(recvfrom) \
    X(recvmsg) X(restart_syscall) X(rt_sigaction) X(rt_sigpending) X(rt_sigprocmask) \
    X(rt_sigqueueinfo) X(rt_sigreturn) X(rt_sigtimedwait) X(rt_tgsigqueueinfo) X(sendmsg) \
    X(sendto) X(sigaltstack) X(socket) X(socketpair)
/* These may fail, as long as the process lives. */
#define OTHER_CALLS(X) \
    X(capget) X(execveat) X(exit_group) X(faccessat) X(faccessat2) X(fgetxattr) X(fstatfs) \
    X(getcwd) X(getegid) X(geteuid) X(ioctl) X(membarrier) X(mincore) X(readlinkat) \
    X(sched_yield) X(tgkill) X(tkill) X(waitid) X(write)
/* clang-format on */

/* What can come of one call. */
enum { MAY_PASS = 1, MAY_HARM = 2, SEES_ADDRESS = 4 };

struct value {
    uint32_t number;
    bool is_known;
};

struct machine {
    struct value a, x, memory[BPF_MEMWORDS];
};

struct filter {
    struct sock_filter code[BPF_MAXINSNS];
    size_t length;
    /* Jumps only go forwards, so one pass does: each instruction gets what is common to all the
     * ways that reach it. */
    struct machine before[BPF_MAXINSNS];
    bool is_reached[BPF_MAXINSNS];
};

static void merge(struct value *into, struct value other) {
    into->is_known &= other.is_known && other.number == into->number;
}

static void reach(struct filter *filter, size_t index, const struct machine *state) {
    if (index >= filter->length)
        return;
    struct machine *known = &filter->before[index];
    if (!filter->is_reached[index])
        *known = *state;
    filter->is_reached[index] = true;
    merge(&known->a, state->a);
    merge(&known->x, state->x);
    for (size_t i = 0; i < BPF_MEMWORDS; i++)
        merge(&known->memory[i], state->memory[i]);
}

static struct value load(const struct machine *state, struct sock_filter step, int call) {
    if (BPF_MODE(step.code) == BPF_IMM)
        return (struct value){step.k, true};
    if (BPF_MODE(step.code) == BPF_MEM)
        return state->memory[step.k % BPF_MEMWORDS];
    if (BPF_MODE(step.code) == BPF_ABS && step.k == offsetof(struct seccomp_data, nr))
        return (struct value){(uint32_t)call, true};
    if (BPF_MODE(step.code) == BPF_ABS && step.k == offsetof(struct seccomp_data, arch))
        return (struct value){INJECTION_AUDIT_ARCH, true};
    return (struct value){0};
}

static void jump(struct filter *filter, size_t next, struct sock_filter step,
                 const struct machine *state, struct value operand) {
    uint32_t a = state->a.number, b = operand.number;
    bool is_known = state->a.is_known && operand.is_known;
    bool holds = BPF_OP(step.code) == BPF_JEQ   ? a == b
                 : BPF_OP(step.code) == BPF_JGT ? a > b
                 : BPF_OP(step.code) == BPF_JGE ? a >= b
                                                : (a & b) != 0;
    if (BPF_OP(step.code) == BPF_JA) {
        reach(filter, next + step.k, state);
        return;
    }
    if (!is_known || holds)
        reach(filter, next + step.jt, state);
    if (!is_known || !holds)
        reach(filter, next + step.jf, state);
}

/* A call that fails for some arguments only makes the attach fail, or a child go unrecorded. */
static unsigned judge(struct value verdict) {
    uint32_t action = verdict.number & SECCOMP_RET_ACTION_FULL;
    if (!verdict.is_known)
        return MAY_HARM;
    return action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG ? MAY_PASS
           : action == SECCOMP_RET_ERRNO                            ? 0
                                                                    : MAY_HARM;
}

static unsigned run_step(struct filter *filter, size_t index, int call) {
    struct sock_filter step = filter->code[index];
    struct machine state = filter->before[index];
    struct value constant = {step.k, true};
    struct value operand = BPF_SRC(step.code) == BPF_X ? state.x : constant;
    switch (BPF_CLASS(step.code)) {
    case BPF_RET:
        return judge(BPF_RVAL(step.code) == BPF_A ? state.a : constant);
    case BPF_JMP:
        jump(filter, index + 1, step, &state, operand);
        return 0;
    case BPF_LD:
        if (BPF_MODE(step.code) == BPF_ABS &&
            step.k - offsetof(struct seccomp_data, instruction_pointer) < sizeof(uint64_t))
            return SEES_ADDRESS;
        state.a = load(&state, step, call);
        break;
    case BPF_LDX:
        state.x = load(&state, step, call);
        break;
    case BPF_ST:
    case BPF_STX:
        state.memory[step.k % BPF_MEMWORDS] = BPF_CLASS(step.code) == BPF_ST ? state.a : state.x;
        break;
    case BPF_ALU: /* filters use no other arithmetic on a call's number */
        state.a.number &= operand.number;
        state.a.is_known &= operand.is_known && BPF_OP(step.code) == BPF_AND;
        break;
    default:
        state.a = state.x = BPF_MISCOP(step.code) == BPF_TAX ? state.a : state.x;
    }
    reach(filter, index + 1, &state);
    return 0;
}

static unsigned run(struct filter *filter, int call) {
    unsigned outcomes = 0;
    memset(filter->is_reached, 0, filter->length);
    reach(filter, 0, &(struct machine){0});
    for (size_t i = 0; i < filter->length; i++)
        outcomes |= filter->is_reached[i] ? run_step(filter, i, call) : 0;
    return outcomes;
}

static bool check_filter(struct attempt *attempt, struct filter *filter) {
#define REMEDY "; start the program without that filter"
#define NAMED(name) {SYS_##name, #name},
    enum { CALL_LIMIT = 512 };
    static const struct injection_call needed[] = {NEEDED_CALLS(NAMED){0}},
                                       others[] = {OTHER_CALLS(NAMED){0}};
    const struct injection_call *const lists[] = {needed, INJECTION_OWN_CALLS, others};
    for (int call = 0; call < CALL_LIMIT; call++)
        if (run(filter, call) & SEES_ADDRESS)
            return attempt_fail(attempt, "it has a seccomp filter that checks where calls come "
                                         "from, which simprof would trip" REMEDY);
    for (size_t i = 0; i < LENGTH_OF(lists); i++)
        for (const struct injection_call *call = lists[i]; call->name; call++)
            if ((run(filter, call->number) | (lists[i] == others ? MAY_PASS : 0)) != MAY_PASS)
                return attempt_fail(
                    attempt, "it has a seccomp filter that simprof's call of %s could trip" REMEDY,
                    call->name);
    return true;
}

/* Only a tracer with CAP_SYS_ADMIN and no filter of its own may read filters. But all processes of
 * a container inherit the same ones, and simprof makes the runtime's calls under those every day.
 */
static bool has_only_our_filters(pid_t tid) {
    char *status = process_file(tid, "status", NULL), *own = process_file(getpid(), "status", NULL);
    long count = process_number(own, "Seccomp_filters");
    bool is_same = count && count == process_number(status, "Seccomp_filters") &&
                   process_namespace(tid, "pid") == process_namespace(0, "pid") &&
                   process_namespace(tid, "mnt") == process_namespace(0, "mnt");
    free(status);
    free(own);
    return is_same;
}

static bool was_checked(struct attempt *attempt, const struct filter *filter) {
    uint64_t digest =
        siphash((uint8_t[16]){0}, filter->code, filter->length * sizeof *filter->code);
    ARRAY_EACH (const uint64_t, known, &attempt->checked_filters) {
        if (*known == digest)
            return true;
    }
    ARRAY_PUSH(&attempt->checked_filters, digest);
    return false;
}

bool seccomp_check(struct attempt *attempt, pid_t tid) {
    struct filter *filter = memory_allocate(1, sizeof *filter);
    uintptr_t index = 0;
    long length;
    for (; (length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, index, filter->code)) > 0; index++) {
        filter->length = (size_t)length;
        if (!was_checked(attempt, filter) && !check_filter(attempt, filter))
            break;
    }
    int error = errno;
    free(filter);
    if (length > 0 || (index && error == ENOENT) || has_only_our_filters(tid))
        return !attempt->failure;
    if (error == EINVAL)
        return attempt_fail(attempt, "it is in seccomp's strict mode, or has a filter that this "
                                     "kernel cannot show" REMEDY);
    return attempt_fail(attempt, "it has a seccomp filter that simprof could trip, and may not "
                                 "read; run simprof as root, outside any container");
}
