/* Gets threads out of system calls that block, and back into them, without the guest noticing.
 *
 * Two signals do that: simprof wakes any one thread, and that kicks the others. The guest may have
 * blocked them, so they are unblocked, or lent to us, for the length of each call that may block.
 * Either arrives as a pending signal with the number 0, which the dispatcher drops.
 *
 * attach_catch runs in the signal handler, and the rest outside generated code. */
#include "vm/attach/attach.h"

#include "vm/linux/signal_catch.h"
#include "vm/linux/timeouts.h"
#include "vm/tool.h"

#include <linux/futex.h>
#include <linux/magic.h>
#include <sys/signalfd.h>
#include <sys/statfs.h>

enum kick { KICK_NOT_NEEDED, KICK_POSSIBLE, KICK_COMING, KICK_SENT };

/* A signal stops being lent once a real one has been found waiting behind the guest's mask. */
static volatile uint64_t lendable = ATTACH_SIGNALS;

void attach_nap(void) {
    SYSCALL(ppoll, NULL, 0, &(struct timespec){.tv_nsec = 100 * MICROSECOND}, NULL, 0);
}

bool attach_take_signal(uint64_t signals, siginfo_t *info) {
    return SYSCALL(rt_sigtimedwait, &signals, info, &(struct timespec){0}, sizeof signals) > 0;
}

static bool is_kick(const siginfo_t *info) {
    return info->si_signo == ATTACH_KICK_SIGNAL && info->si_code == SI_QUEUE &&
           info->si_ptr == attach_plan;
}

/* It comes from a pipe of simprof's, so that the kernel sends it even if simprof is killed. */
bool attach_is_wake(const siginfo_t *info) {
    return info->si_signo == ATTACH_WAKE_SIGNAL && info->si_code >= POLL_IN &&
           info->si_code <= POLL_HUP;
}

/* Only the first thread may send its process a signal with the sender's details kept. */
void attach_hand_back(const struct vm_thread *thread, const siginfo_t *info) {
    if (info->si_code == SI_TKILL)
        signal_requeue(thread, info);
    else if (SYSCALL(rt_sigqueueinfo, SYSCALL(getpid, 0), info->si_signo, info))
        SYSCALL(kill, SYSCALL(getpid, 0), info->si_signo);
}

/* Returns false if the guest must get it. */
static bool absorb(struct vm_thread *thread, const siginfo_t *info, uint64_t *mask) {
    struct thread_attach *own = &thread->attach;
    uint64_t bit = SIGNAL_BIT(info->si_signo);
    if (is_kick(info)) {
        own->has_heard_kick = true;
    } else if (attach_is_wake(info)) {
        own->has_heard_wake = true;
        attach_end();
    } else if (thread->cpu.interrupted) {
        *mask |= bit;
        attach_hand_back(thread, info);
    } else if (bit & (own->mask_before_call | own->blocked_in_call)) {
        __atomic_and_fetch(&lendable, ~bit, __ATOMIC_RELAXED);
        attach_hand_back(thread, info);
    } else {
        return info->si_signo == ATTACH_WAKE_SIGNAL && !(signals_with_handlers(thread) & bit);
    }
    return true;
}

bool attach_catch(struct vm_thread *thread, const siginfo_t *info, void *context) {
    uint64_t *mask = isa_context_mask(context);
    *mask |= thread->attach.mask_before_call & ATTACH_SIGNALS;
    if (!(SIGNAL_BIT(info->si_signo) & ATTACH_SIGNALS) || !absorb(thread, info, mask))
        return false;
    if (thread->cpu.interrupted)
        return true;
    thread->attach.cut_short = isa_context_wait(context);
    signal_make_pending(thread, &(siginfo_t){0}, context);
    isa_context_resume(&attach_plan->exits, context);
}

void attach_kick(struct vm_thread *other) {
    uint32_t expected = KICK_POSSIBLE;
    *isa_guard(&other->cpu) = UINT64_MAX;
    if (!__atomic_compare_exchange_n(&other->attach.kick, &expected, KICK_COMING, false,
                                     __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
        return;
    siginfo_t info = {.si_signo = ATTACH_KICK_SIGNAL, .si_code = SI_QUEUE};
    info.si_ptr = attach_plan;
    long process = other->owns_process ? SYSCALL(getpid, 0) : other->tid;
    bool is_sent = !other->has_own_pids &&
                   !SYSCALL(rt_tgsigqueueinfo, process, other->tid, info.si_signo, &info);
    __atomic_store_n(&other->attach.kick, is_sent ? KICK_SENT : KICK_POSSIBLE, __ATOMIC_SEQ_CST);
}

/* A kick that came after the thread had left, or had made an exec, would kill the process. So none
 * outlives the call that it was meant for. */
static void stop_kicks(struct vm_thread *thread) {
    struct thread_attach *own = &thread->attach;
    for (uint32_t seen = KICK_POSSIBLE; seen != KICK_SENT;) {
        seen = KICK_POSSIBLE;
        if (__atomic_compare_exchange_n(&own->kick, &seen, KICK_NOT_NEEDED, false, __ATOMIC_SEQ_CST,
                                        __ATOMIC_SEQ_CST))
            return;
        if (seen == KICK_COMING)
            attach_nap();
    }
    uint64_t mask = 0;
    bool must_unblock = signals_block(thread, &mask);
    siginfo_t info = {0}, real = {0};
    while (!own->has_heard_kick && attach_take_signal(SIGNAL_BIT(ATTACH_KICK_SIGNAL), &info) &&
           !is_kick(&info))
        real = info;
    if (real.si_signo)
        attach_hand_back(thread, &real);
    own->has_heard_kick = false;
    __atomic_store_n(&own->kick, KICK_NOT_NEEDED, __ATOMIC_SEQ_CST);
    if (must_unblock)
        signal_set_mask(mask);
}

/* A call whose own mask, or set of awaited signals, leaves ours out. */
struct lent_call {
    struct isa_call call;
    uint64_t signals;
    uint64_t indirect[2]; /* their address and size */
};

/* Returns whether the call replaces the thread's mask. */
static bool lend_from_arguments(struct vm_thread *thread, struct lent_call *lent) {
    struct syscall_argument where = syscall_rule(&lent->call)->mask;
    bool awaits = lent->call.number == SYS_rt_sigtimedwait;
    uint64_t *address = &lent->call.arguments[where.index];
    if (where.form == MASK_INDIRECT && *address &&
        vm_read(lent->indirect, *address, sizeof lent->indirect)) {
        *address = (uintptr_t)lent->indirect;
        address = lent->indirect;
    } else if (where.form != MASK_DIRECT && !awaits) {
        return false;
    }
    if (!*address || !vm_read(&lent->signals, *address, sizeof lent->signals))
        return false;
    thread->attach.blocked_in_call = lent->signals;
    lent->signals &= ~lendable;
    *address = (uintptr_t)&lent->signals;
    return !awaits;
}

static long call_interruptibly(struct vm_thread *thread, const struct isa_call *call) {
    struct thread_attach *own = &thread->attach;
    struct lent_call lent = {.call = *call};
    uint64_t signals = lend_from_arguments(thread, &lent) ? 0 : lendable;
    /* The kernel stores the old mask in the same step, so the handler always knows what is lent. */
    if (signals)
        SYSCALL(rt_sigprocmask, SIG_UNBLOCK, &signals, &own->mask_before_call, sizeof signals);
    __atomic_store_n(&own->kick, KICK_POSSIBLE, __ATOMIC_SEQ_CST);
    long result = isa_guest_call(&lent.call);
    signals &= own->mask_before_call;
    if (signals)
        SYSCALL(rt_sigprocmask, SIG_BLOCK, &signals, NULL, sizeof signals);
    own->mask_before_call = own->blocked_in_call = 0;
    stop_kicks(thread);
    return result;
}

static bool has_relative_timeout(const struct isa_call *call) {
    struct timeout timeout = timeout_of(call);
    uint64_t argument = call->arguments[timeout.argument];
    return timeout.unit && !timeout.is_deadline && !timeout.is_written_to &&
           (timeout.unit == MILLISECOND ? (int)argument >= 0 : argument != 0);
}

/* For these, the kernel keeps the time that is left, and restart_syscall goes on with that. */
static bool kernel_keeps_deadline(const struct isa_call *call) {
    enum syscall_wake wake = syscall_rule(call)->wake;
    return has_relative_timeout(call) &&
           (wake == WAKE_SLEEPS || wake == WAKE_FUTEX || wake == WAKE_POLL);
}

/* Whether a call that has failed with EINTR is as good as new. One whose timeout would start again
 * is left to fail, as it does under a debugger. */
static bool may_repeat(const struct isa_call *call) {
    return call->number != SYS_close && call->number != SYS_io_getevents &&
           call->number != SYS_io_uring_enter && !has_relative_timeout(call);
}

/* The kernel restarts these whatever the handler asks for. */
static bool never_fails_for_signal(const struct isa_call *call) {
    int operation = (int)call->arguments[1] & FUTEX_CMD_MASK;
    return call->number == SYS_futex && operation != FUTEX_WAIT && operation != FUTEX_WAIT_BITSET;
}

/* A read from a signalfd takes the wake signal before any handler can. */
static bool has_read_wake(const struct isa_call *call, long result) {
    struct signalfd_siginfo taken;
    struct statfs place = {0};
    return call->number == SYS_read && result == sizeof taken &&
           vm_read(&taken, call->arguments[1], sizeof taken) &&
           attach_is_wake(
               &(siginfo_t){.si_signo = (int)taken.ssi_signo, .si_code = taken.ssi_code}) &&
           !SYSCALL(fstatfs, call->arguments[0], &place) && place.f_type == ANON_INODE_FS_MAGIC;
}

/* If the wake signal has made a signalfd ready, the guest's read must find a signal there. */
static void keep_readiness_true(const struct vm_thread *thread, const struct isa_call *call,
                                long result) {
    enum syscall_wake wake = syscall_rule(call)->wake;
    bool polls = wake == WAKE_POLL || wake == WAKE_SELECT || wake == WAKE_EPOLL ||
                 call->number == SYS_restart_syscall;
    if (thread->attach.has_heard_wake && result > 0 && polls &&
        thread->pending.mask & SIGNAL_BIT(ATTACH_WAKE_SIGNAL))
        SYSCALL(kill, SYSCALL(getpid, 0), ATTACH_WAKE_SIGNAL);
}

static void note_wait(struct vm_thread *thread, enum native_wait wait) {
    thread->attach.wait = wait;
    thread->attach.wait_pc = thread->cpu.pc;
}

long attach_pass_on(struct vm_thread *thread, const struct isa_call *call) {
    if (syscall_rule(call)->turn == TURN_KEPT) /* it cannot wait for anyone */
        return isa_guest_call(call);
    thread->attach.cut_short = NATIVE_NOT_WAITING;
    thread->attach.has_heard_wake = false;
    long result = call_interruptibly(thread, call);
    keep_readiness_true(thread, call, result);
    if (has_read_wake(call, result)) {
        attach_end();
        return ISA_NOT_STARTED;
    }
    enum native_wait wait = thread->attach.cut_short;
    if (wait == NATIVE_INTERRUPTED && kernel_keeps_deadline(call))
        isa_set_call_number(&thread->cpu, SYS_restart_syscall);
    else if (wait == NATIVE_NOT_WAITING || (wait == NATIVE_INTERRUPTED && !may_repeat(call)))
        return result;
    if (never_fails_for_signal(call))
        return ISA_NOT_STARTED;
    thread->cpu.pc -= NATIVE_CALL_SIZE; /* as the dispatcher is about to */
    note_wait(thread, wait == NATIVE_RESTARTS ? wait : NATIVE_RESTARTS_UNHEARD);
    return ISA_NOT_STARTED;
}

void attach_resume_wait(struct vm_thread *thread, const struct native_thread *native) {
    struct isa_call call;
    isa_read_call(&thread->cpu, &call);
    call.number = native->call_number;
    if (native->wait != NATIVE_INTERRUPTED) {
        note_wait(thread, native->wait);
    } else if (may_repeat(&call)) {
        thread->cpu.pc -= NATIVE_CALL_SIZE;
        isa_restore_call(&thread->cpu, native);
        note_wait(thread, NATIVE_RESTARTS_UNHEARD);
    }
}

void attach_end_wait(struct vm_thread *thread, const struct isa_action *action) {
    enum native_wait wait = thread->attach.wait;
    if (thread->attach.wait_pc == thread->cpu.pc &&
        (wait == NATIVE_RESTARTS_UNHEARD ||
         (wait == NATIVE_RESTARTS && !(action->flags & SA_RESTART)))) {
        thread->cpu.pc += NATIVE_CALL_SIZE;
        isa_finish_call(&thread->cpu, -EINTR);
    }
    thread->attach.wait = NATIVE_NOT_WAITING;
}
