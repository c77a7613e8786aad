/* The runtime's one signal handler, and the copies of guest memory that depend on it. A signal
 * can arrive anywhere, even in the middle of a probe, where the guest's registers are not all in
 * place. So the handler never runs the guest's handler. It records the signal and makes the
 * thread return to the dispatcher, which delivers it. signal_catch and what it calls run on the
 * signal stack with every signal blocked; the rest runs outside generated code. */
#include "vm/linux/signal_catch.h"

#include "vm/attach/attach.h"
#include "vm/code/cache.h"
#include "vm/code/stress.h"
#include "vm/load/linker.h"
#include "vm/tool.h"

void signal_requeue(const struct vm_thread *thread, const siginfo_t *info) {
    SYSCALL(rt_tgsigqueueinfo, SYSCALL(getpid, 0), thread->tid, info->si_signo, info);
}

static bool is_synchronous(const siginfo_t *info) {
    enum { TRAP_BY_PERF = 6 };
    return SIGNAL_BIT(info->si_signo) & FAULT_SIGNALS && info->si_code > 0 &&
           !(info->si_signo == SIGBUS && info->si_code == BUS_MCEERR_AO) &&
           !(info->si_signo == SIGTRAP && info->si_code == TRAP_BY_PERF);
}

/* To copy guest memory safely, the runtime sometimes replaces the guest's signal mask for a
 * moment, and the handler must know whether it has. A flag of our own would not do, because a
 * signal could arrive between setting the flag and changing the mask. But the kernel stores the
 * old mask in the same call that changes it. So both fields are first set to this value, which
 * no real mask has (SIGKILL cannot be blocked), and the kernel overwrites one at each change. */
#define UNWRITTEN UINT64_MAX

static bool is_mask_borrowed(const struct vm_thread *thread) {
    return thread->mask_borrowed != UNWRITTEN && thread->mask_returned == UNWRITTEN;
}

bool signal_can_copy(const struct vm_thread *thread) {
    return thread->catches_faults || is_mask_borrowed(thread);
}

static void note(struct isa_signal *signal, const siginfo_t *info, void *context) {
    signal->info = *info;
    signal->mask = *isa_context_mask(context);
    isa_context_details(context, signal);
}

static void catch_fault(struct vm_thread *thread, const siginfo_t *info, void *context) {
    const uint8_t *pc = isa_context_pc(context);
    if (isa_context_abandon_copy(context)) {
        if (attach_is_on) /* the thread may be about to resume a sleep */
            isa_context_resume(&attach_plan->exits, context);
        return;
    }
    if (!cache_holds(pc)) {
        char reason[128];
        format(reason, sizeof reason, "signal %d at runtime+0x%lx, for address 0x%lx",
               info->si_signo, (uintptr_t)pc - (uintptr_t)__ehdr_start, (uintptr_t)info->si_addr);
        vm_fail(reason);
    }
    note(&thread->fault, info, context);
    thread->fault_pc = pc;
    isa_context_leave_code(&thread->cpu, context);
}

/* Other signals stay blocked until this one has been delivered, and raising the guard makes
 * generated code leave at its next poll. */
void signal_make_pending(struct vm_thread *thread, const siginfo_t *info, void *context) {
    note(&thread->pending, info, context);
    *isa_context_mask(context) |= ~FAULT_SIGNALS;
    thread->cpu.interrupted = 1;
    *isa_guard(&thread->cpu) = UINT64_MAX;
    isa_context_abandon_call(context);
}

void signal_catch(int number, siginfo_t *info, void *context) {
    struct vm_thread *thread = vm_current_thread();
    uint64_t *mask = isa_context_mask(context);
    isa_context_entered(context);
    /* A guest can send itself a signal that looks like a fault. We can tell, because such a signal
     * arrives just as a system call returns. */
    if (is_synchronous(info) && !isa_context_after_call(context)) {
        catch_fault(thread, info, context);
    } else if (SIGNAL_BIT(number) & COPY_FAULTS && is_mask_borrowed(thread)) {
        /* Someone sent SIGSEGV or SIGBUS during a copy. Blocking it would make a real fault in the
         * copy fatal, so it is held here until signal_set_mask sends it again. */
        if (!stress_is_tick(info))
            thread->held[number == SIGBUS] = *info;
    } else if (SIGNAL_BIT(number) & FAULT_SIGNALS &&
               (thread->cpu.interrupted || is_mask_borrowed(thread))) {
        /* Someone sent a fault's signal, which was unblocked only in case of a real fault. It
         * cannot be delivered now, so it is blocked and handed back to the kernel. */
        if (!stress_is_tick(info)) {
            signal_requeue(thread, info);
            *mask |= SIGNAL_BIT(number);
            thread->catches_faults = false;
        }
    } else if (!attach_is_on || !attach_catch(thread, info, context)) {
        signal_make_pending(thread, info, context); /* the usual case */
    }
}

void signal_set_mask(uint64_t mask) {
    struct vm_thread *thread = vm_current_thread();
    thread->catches_faults = !(mask & COPY_FAULTS);
    SYSCALL(rt_sigprocmask, SIG_SETMASK, &mask, &thread->mask_returned, sizeof mask);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    for (siginfo_t *held = thread->held; held < thread->held + LENGTH_OF(thread->held); held++) {
        if (held->si_signo)
            signal_requeue(thread, held);
        held->si_signo = 0;
    }
}

void signal_end_delivery(struct vm_thread *thread, uint64_t mask) {
    thread->mask_borrowed = 0;
    thread->mask_returned = UNWRITTEN;
    thread->cpu.interrupted = 0;
    signal_set_mask(mask);
}

uint64_t signal_allow_faults(struct vm_thread *thread) {
    uint64_t only_faults = ~COPY_FAULTS;
    thread->mask_borrowed = UNWRITTEN;
    thread->mask_returned = UNWRITTEN;
    SYSCALL(rt_sigprocmask, SIG_SETMASK, &only_faults, &thread->mask_borrowed, sizeof only_faults);
    return thread->mask_borrowed;
}

size_t signal_safe_copy(void *to, const void *from, size_t size) {
    struct vm_thread *thread = vm_current_thread();
    if (signal_can_copy(thread))
        return isa_copy(to, from, size);
    uint64_t mask = signal_allow_faults(thread);
    size_t copied = isa_copy(to, from, size);
    signal_set_mask(mask);
    return copied;
}

bool vm_read(void *to, uint64_t from, size_t size) {
    return signal_safe_copy(to, (const void *)from, size) == size;
}

bool vm_write(uint64_t to, const void *from, size_t size) {
    return signal_safe_copy((void *)to, from, size) == size;
}

uint64_t vm_return_address(const struct vm_thread *thread) {
    const struct isa_registers *registers = &thread->cpu.registers;
    uint64_t address;
    if (!ISA_CALL_PUSH)
        return isa_link_register(registers);
    return vm_read(&address, isa_stack_pointer(registers), sizeof address) ? address : 0;
}

/* Reads a page at a time, so as not to touch the page after the string. Even a fault that we
 * catch would stop a process that is being traced. */
long signal_read_string(char *to, uint64_t from, size_t size) {
    for (size_t done = 0; done < size;) {
        size_t end = lesser(size, page_floor(from + done) + page_size() - from);
        if (!vm_read(to + done, from + done, end - done))
            return -EFAULT;
        while (done < end)
            if (!to[done++])
                return 0;
    }
    return -ENAMETOOLONG;
}
