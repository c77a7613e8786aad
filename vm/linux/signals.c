/* Keeps the guest's signal actions and alternate stack, and delivers the signals that
 * signal_catch.c has caught. Runs in the dispatcher, or in a system call of the guest's. */
#include "vm/linux/signal_catch.h"

#include "vm/attach/attach.h"
#include "vm/base/failure.h"
#include "vm/code/cache.h"
#include "vm/code/stress.h"
#include "vm/load/code_ranges.h"
#include "vm/repeatable/pid_aliases.h"
#include "vm/repeatable/task_calls.h"
#include "vm/tool.h"

enum { DEFAULT_ACTION = 0, IGNORE = 1 };
enum { EXPOSES_TAGS = 0x800, HAS_RESTORER = 0x04000000 }; /* flags that libc may not name */
#define AUTO_DISARM (1U << 31)
#define UNBLOCKABLE (SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP))

static struct signal_table process_signals;
static uint64_t watched_deaths; /* caught even where they kill, so that the tool hears of it */
static uint64_t always_caught = FAULT_SIGNALS;

bool signals_block(struct vm_thread *thread, uint64_t *old_mask) {
    uint64_t all = UINT64_MAX;
    thread->catches_faults = false;
    SYSCALL(rt_sigprocmask, SIG_SETMASK, &all, old_mask, sizeof all);
    return !thread->cpu.interrupted;
}

uint64_t signals_give_back_pending(struct vm_thread *thread) {
    if (!stress_is_tick(&thread->pending.info))
        signal_requeue(thread, &thread->pending.info);
    thread->cpu.interrupted = 0;
    return thread->pending.mask;
}

static long install(int number, const struct isa_action *action) {
    RUNTIME_CHECK(number > 0 && number < SIGNAL_LIMIT);
    uint64_t kernel_flags =
        action->flags & (SA_RESTART | SA_NOCLDSTOP | SA_NOCLDWAIT | EXPOSES_TAGS);
    if (action->handler > IGNORE)
        return isa_install_handler(number, signal_catch, SA_SIGINFO | SA_ONSTACK | kernel_flags);
    if (SIGNAL_BIT(number) & (always_caught | (action->handler == IGNORE ? 0 : watched_deaths)))
        return isa_install_handler(number, signal_catch, SA_SIGINFO | SA_ONSTACK | SA_RESTART);
    return SYSCALL(rt_sigaction, number, action, 0, sizeof action->mask);
}

void signals_init(struct vm_thread *thread, uint64_t also_ignored) {
    thread->signals = &process_signals;
    for (int number = 1; number < SIGNAL_LIMIT; number++) {
        struct isa_action *action = &process_signals.actions[number];
        SYSCALL(rt_sigaction, number, 0, action, sizeof action->mask);
        if (also_ignored & SIGNAL_BIT(number))
            action->handler = IGNORE;
        if (SIGNAL_BIT(number) & always_caught || action->handler > IGNORE)
            install(number, action);
    }
}

/* Probes overwrite flags that are about to be overwritten anyway. Only a fault handler that is
 * given the context can tell, so they are kept from when the guest installs one. */
static void keep_flags_for_faults(struct vm_thread *thread, int number) {
    const struct isa_action *action = &thread->signals->actions[number];
    if (!(SIGNAL_BIT(number) & FAULT_SIGNALS && action->handler > IGNORE &&
          action->flags & SA_SIGINFO))
        return;
    vm_lock(thread);
    if (!cache.precise) {
        cache.precise = true;
        cache_flush(thread);
    }
    vm_unlock();
}

void signals_take_over(struct vm_thread *thread, uint64_t borrowed, uint64_t fatal) {
    always_caught |= borrowed;
    watched_deaths |= fatal;
    signals_init(thread, 0);
    for (int number = 1; number < SIGNAL_LIMIT; number++)
        keep_flags_for_faults(thread, number);
}

uint64_t signals_with_handlers(const struct vm_thread *thread) {
    uint64_t handled = 0;
    for (int number = 1; number < SIGNAL_LIMIT; number++)
        if (thread->signals->actions[number].handler > IGNORE)
            handled |= SIGNAL_BIT(number);
    return handled;
}

void signals_watch_deaths(void) {
    static const int usual[] = {SIGHUP, SIGINT, SIGQUIT, SIGABRT, SIGPIPE, SIGALRM, SIGTERM};
    /* The first process of a PID namespace does not die of these. */
    for (size_t i = 0; i < LENGTH_OF(usual) && SYSCALL(getpid, 0) != 1; i++) {
        watched_deaths |= SIGNAL_BIT(usual[i]);
        install(usual[i], &process_signals.actions[usual[i]]);
    }
}

uint64_t signals_ignored_by_guest_only(const struct vm_thread *thread) {
    uint64_t ignored = 0;
    for (int number = 1; number < SIGNAL_LIMIT; number++)
        if (thread->signals->actions[number].handler == IGNORE)
            ignored |= SIGNAL_BIT(number);
    return ignored & always_caught;
}

void signals_ignore_for_real(const struct vm_thread *thread, bool for_real) {
    const struct isa_action ignore = {.handler = IGNORE};
    for (uint64_t left = signals_ignored_by_guest_only(thread); left; left &= left - 1) {
        int number = __builtin_ctzll(left) + 1;
        if (for_real)
            SYSCALL(rt_sigaction, number, &ignore, 0, sizeof ignore.mask);
        else
            install(number, &ignore);
    }
}

void signals_hand_over(const struct vm_thread *thread) {
    for (int number = 1; number < SIGNAL_LIMIT; number++) {
        const struct isa_action *action = &thread->signals->actions[number];
        if (action->handler > IGNORE || SIGNAL_BIT(number) & (always_caught | watched_deaths))
            SYSCALL(rt_sigaction, number, action, 0, sizeof action->mask);
    }
}

void signals_unshare(struct vm_thread *thread, const struct signal_table *from,
                     bool clear_handlers) {
    struct signal_table *table = thread->owns_process ? &process_signals : &thread->own_signals;
    if (table != from)
        *table = *from;
    table->lock = (struct lock){0};
    thread->signals = table;
    for (int number = 1; clear_handlers && number < SIGNAL_LIMIT; number++) {
        table->actions[number] =
            (struct isa_action){.handler = table->actions[number].handler == IGNORE};
        if (SIGNAL_BIT(number) & always_caught)
            install(number, &table->actions[number]);
    }
}

long signals_action(struct vm_thread *thread, struct isa_call *call) {
    const uint64_t known_flags = SA_NOCLDSTOP | SA_NOCLDWAIT | SA_SIGINFO | SA_ONSTACK |
                                 SA_RESTART | SA_NODEFER | SA_RESETHAND | HAS_RESTORER |
                                 EXPOSES_TAGS;
    const uint64_t *a = call->arguments;
    int number = (int)a[0];
    struct isa_action action, old;
    if (a[3] != sizeof action.mask)
        return -EINVAL;
    if (a[1] && !vm_read(&action, a[1], sizeof action))
        return -EFAULT;
    if (number < 1 || number >= SIGNAL_LIMIT)
        return -EINVAL;
    /* A signal that has been caught belongs to the action in force when it came. */
    if (thread->cpu.interrupted)
        return ISA_NOT_STARTED;

    lock_take(&thread->signals->lock);
    old = thread->signals->actions[number];
    long result = a[1] ? install(number, &action) : 0;
    if (a[1] && !result) {
        action.flags &= known_flags;
        action.mask &= ~UNBLOCKABLE;
        thread->signals->actions[number] = action;
    }
    lock_release(&thread->signals->lock);
    if (result)
        return result;
    if (a[1])
        keep_flags_for_faults(thread, number);
    return a[2] && !vm_write(a[2], &old, sizeof old) ? -EFAULT : 0;
}

static bool is_on_alternate_stack(const struct vm_thread *thread, uint64_t stack_pointer) {
    const stack_t *stack = &thread->alternate_stack;
    return !(stack->ss_flags & AUTO_DISARM) &&
           stack_pointer - (uintptr_t)stack->ss_sp - 1 < stack->ss_size;
}

static long set_alternate_stack(struct vm_thread *thread, stack_t stack) {
    unsigned mode = stack.ss_flags & ~AUTO_DISARM;
    if (is_on_alternate_stack(thread, isa_stack_pointer(&thread->cpu.registers)))
        return -EPERM;
    if (mode && mode != SS_DISABLE && mode != SS_ONSTACK)
        return -EINVAL;
    if (mode == SS_DISABLE)
        stack = (stack_t){.ss_flags = stack.ss_flags};
    else if (stack.ss_size < ISA_MIN_SIGNAL_STACK)
        return -ENOMEM;
    thread->alternate_stack = stack;
    return 0;
}

long signals_alternate_stack(struct vm_thread *thread, struct isa_call *call) {
    const uint64_t *a = call->arguments;
    stack_t wanted, old = thread->alternate_stack;
    bool in_use = is_on_alternate_stack(thread, isa_stack_pointer(&thread->cpu.registers));
    old.ss_flags = (int)(old.ss_flags & AUTO_DISARM) | (!old.ss_size ? SS_DISABLE
                                                        : in_use     ? SS_ONSTACK
                                                                     : 0);
    if (a[0] && !vm_read(&wanted, a[0], sizeof wanted))
        return -EFAULT;
    long result = a[0] ? set_alternate_stack(thread, wanted) : 0;
    return !result && a[1] && !vm_write(a[1], &old, sizeof old) ? -EFAULT : result;
}

void signals_note_waiting_mask(struct vm_thread *thread, uint64_t address) {
    thread->has_waiting_mask =
        address && vm_read(&thread->waiting_mask, address, sizeof thread->waiting_mask);
}

static _Noreturn void die(struct vm_thread *thread, const siginfo_t *info) {
    struct isa_action default_action = {0};
    if (info->si_signo == SIGILL && info->si_code == ISA_ILLEGAL_CODE)
        failure_explain_illegal(thread);
    tool_process_exiting(thread);
    SYSCALL(rt_sigaction, info->si_signo, &default_action, 0, sizeof default_action.mask);
    signal_requeue(thread, info);
    signal_set_mask(~SIGNAL_BIT(info->si_signo));
    /* The first process of a PID namespace does not die of a signal that it sends. */
    isa_raise_fault(info->si_signo);
    for (;;)
        SYSCALL(exit_group, 128 + info->si_signo);
}

static struct isa_action take_action(struct vm_thread *thread, int number) {
    RUNTIME_CHECK(number > 0 && number < SIGNAL_LIMIT);
    lock_take(&thread->signals->lock);
    struct isa_action *entry = &thread->signals->actions[number], action = *entry;
    if (action.handler > IGNORE && action.flags & SA_RESETHAND) {
        entry->handler = DEFAULT_ACTION;
        install(number, entry);
    }
    lock_release(&thread->signals->lock);
    return action;
}

static struct vm_place place_of(uint64_t address) {
    const struct code_range *range = code_ranges_find(address);
    return (struct vm_place){address,
                             range && range->module ? range->module->id : tool_jit_module(address)};
}

/* With signals blocked. Updates *mask to the handler's. Returns false if the frame did not fit. */
static bool build_frame(struct vm_thread *thread, const struct isa_signal *signal,
                        const struct isa_action *action, uint64_t *mask) {
    RUNTIME_CHECK(action->handler > IGNORE);
    stack_t *alternate = &thread->alternate_stack;
    if (attach_is_on)
        attach_end_wait(thread, action);
    uint64_t top = isa_stack_pointer(&thread->cpu.registers) - ISA_RED_ZONE;
    if (action->flags & SA_ONSTACK && alternate->ss_size && !is_on_alternate_stack(thread, top))
        top = (uintptr_t)alternate->ss_sp + alternate->ss_size;
    bool is_safe = signal_can_copy(thread);
    uint64_t blocked = is_safe ? 0 : signal_allow_faults(thread);
    bool entered = isa_enter_handler(&thread->cpu, signal, action, top, alternate);
    if (!is_safe)
        signal_set_mask(blocked);
    if (!entered)
        return false;
    if (alternate->ss_flags & AUTO_DISARM)
        *alternate = (stack_t){.ss_flags = SS_DISABLE};
    *mask |= action->mask | (action->flags & SA_NODEFER ? 0 : SIGNAL_BIT(signal->info.si_signo));
    return true;
}

void signals_enter_natively(struct vm_thread *thread, const struct isa_signal *signal,
                            uint64_t *mask) {
    int number = signal->info.si_signo;
    struct isa_action action = {0};
    SYSCALL(rt_sigaction, number, 0, &action, sizeof action.mask);
    thread->catches_faults = true; /* they stay blocked, so one is fatal, as it is for the kernel */
    if (action.handler <= IGNORE || action.flags & SA_RESETHAND) {
        attach_end_wait(thread, &action);
        signal_requeue(thread, &signal->info);
    } else if (!build_frame(thread, signal, &action, mask)) {
        signal_requeue(thread, &signal->info);
    }
}

/* Like build_frame, and tells the tool. */
static bool enter_handler(struct vm_thread *thread, const struct isa_signal *signal,
                          const struct isa_action *action, uint64_t *mask) {
    uint64_t interrupted = thread->cpu.pc;
    if (!build_frame(thread, signal, action, mask))
        return false;
    vm_lock(thread);
    struct vm_place from = place_of(interrupted), to = place_of(action->handler);
    vm_unlock();
    tool_enter_handler(thread, from, to,
                       ISA_CALL_PUSH ? action->restorer
                                     : isa_link_register(&thread->cpu.registers));
    return true;
}

/* For a signal that can be neither ignored nor put off. */
static void force(struct vm_thread *thread, struct isa_signal *signal, uint64_t *mask) {
    for (;;) {
        int number = signal->info.si_signo;
        struct isa_action action = take_action(thread, number);
        signal->mask = *mask;
        if (action.handler <= IGNORE || *mask & SIGNAL_BIT(number))
            die(thread, &signal->info);
        if (enter_handler(thread, signal, &action, mask))
            return;
        isa_describe_fault(signal, SIGSEGV, SI_KERNEL, 0);
        if (number == SIGSEGV)
            die(thread, &signal->info);
    }
}

static void force_bad_frame(struct vm_thread *thread, uint64_t *mask) {
    isa_describe_fault(&thread->fault, SIGSEGV, SI_KERNEL, 0);
    force(thread, &thread->fault, mask);
}

/* Go's runtime stops a thread by signalling it until it finds it at a safe point. We deliver
 * signals between blocks, and in some loops no block starts at a safe point. So when signals
 * keep finding a thread at the same address, it is first stepped on by a few instructions. */
bool signals_put_off(struct vm_thread *thread, bool is_running) {
    enum { MOST_STEPS = 32 };
    if (run_state && stress_is_tick(&thread->pending.info)) /* steps would move a turn's end */
        return false;
    uint64_t pc = thread->cpu.pc;
    uint64_t *seen = &thread->interrupted_at[pc % LENGTH_OF(thread->interrupted_at)];
    if (is_running && *seen == pc)
        thread->steps_before_signal = ++thread->repeated_signals % MOST_STEPS;
    else if (is_running)
        *seen = pc;
    return thread->steps_before_signal;
}

void signals_deliver_pending(struct vm_thread *thread) {
    RUNTIME_CHECK(thread->cpu.interrupted);
    RUNTIME_CHECK(!thread->steps_before_signal);
    struct isa_signal *signal = &thread->pending;
    int number = signal->info.si_signo;
    uint64_t mask = signal->mask;
    if (stress_is_tick(&signal->info)) {
        stress_visit_handler(thread);
    } else if (number) {
        struct isa_action action = take_action(thread, number);
        if (action.handler > IGNORE) {
            task_calls_note_signal(thread, &signal->info);
            pid_aliases_in_signal(&signal->info);
            mask = thread->has_waiting_mask ? thread->waiting_mask : mask;
            if (!enter_handler(thread, signal, &action, &mask))
                force_bad_frame(thread, &mask);
        } else if (action.handler == DEFAULT_ACTION &&
                   SIGNAL_BIT(number) & (FAULT_SIGNALS | watched_deaths)) {
            if (SYSCALL(getpid, 0) != 1) /* which ignores what it does not handle */
                die(thread, &signal->info);
        } else if (action.handler == DEFAULT_ACTION) { /* another thread has just reset it */
            signal_requeue(thread, &signal->info);
        }
    }
    thread->has_waiting_mask = false;
    signal_end_delivery(thread, mask);
}

void signals_deliver_fault(struct vm_thread *thread) {
    uint64_t mask = 0, substitute = isa_kernel_entry_substitute(thread->cpu.pc);
    if (substitute && code_ranges_kernel_executes(thread->cpu.pc)) {
        thread->cpu.pc = substitute;
        return;
    }
    /* A waiting signal may be blocked in the fault's handler, so let the kernel decide again. */
    if (!signals_block(thread, &mask))
        mask = signals_give_back_pending(thread);
    RUNTIME_CHECK(SIGNAL_BIT(thread->fault.info.si_signo) & FAULT_SIGNALS);
    force(thread, &thread->fault, &mask);
    signal_set_mask(mask);
}

long signals_return(struct vm_thread *thread, struct isa_call *call) {
    (void)call;
    uint64_t mask = signal_allow_faults(thread);
    stack_t alternate;
    bool may_start = !thread->cpu.interrupted;
    if (may_start && isa_leave_handler(&thread->cpu, &mask, &alternate)) {
        set_alternate_stack(thread, alternate);
        tool_leave_handler(thread);
    } else if (may_start) {
        force_bad_frame(thread, &mask);
    }
    signal_set_mask(mask);
    return may_start ? 0 : ISA_NOT_STARTED;
}
