/* Calls go to the kernel as they are, unless they involve a pc, a mask, a mapping or the
 * program's identity. Runs outside the code cache, without the vm's lock. */
#include "vm/linux/syscalls.h"

#include "vm/code/stress.h"
#include "vm/linux/address_space.h"
#include "vm/linux/clone.h"
#include "vm/linux/exec.h"
#include "vm/linux/limits.h"
#include "vm/linux/proc_self.h"
#include "vm/linux/signals.h"
#include "vm/load/file_names.h"
#include "vm/repeatable/pid_aliases.h"
#include "vm/repeatable/repeatable.h"
#include "vm/tool.h"

#include <linux/io_uring.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>

/* The guest address of the mask that the call waits under, or 0. */
static uint64_t waiting_mask_of(const struct isa_call *call) {
    const uint64_t *a = call->arguments;
    uint64_t indirect = 0;
    switch (call->number) {
    case SYS_rt_sigsuspend:
        return a[0];
    case SYS_ppoll:
        return a[3];
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
        return a[4];
    case SYS_io_uring_enter:
        if (!(a[3] & IORING_ENTER_EXT_ARG))
            return a[4];
        return a[4] && vm_read(&indirect, a[4], sizeof indirect) ? indirect : 0;
    case SYS_pselect6:
    case SYS_io_pgetevents:
        return a[5] && vm_read(&indirect, a[5], sizeof indirect) ? indirect : 0;
    default:
        return 0;
    }
}

static long pass_on(struct vm_thread *thread, const struct isa_call *call) {
    long result = proc_self_make_call(call);
    if (result == -EINTR && thread->cpu.interrupted)
        signals_note_waiting_mask(thread, waiting_mask_of(call));
    return result;
}

static long process_control(struct vm_thread *thread, const struct isa_call *call) {
    enum {
        SET_SYSCALL_USER_DISPATCH = 59,
        SET_MEMORY_DENY_WRITE_EXECUTE = 65,
        GET_AUXV = 0x41555856
    };
    switch ((int)call->arguments[0]) {
    case PR_SET_SECCOMP: /* it would judge the runtime's calls too, and see the wrong pc */
    case SET_SYSCALL_USER_DISPATCH:
    case SET_MEMORY_DENY_WRITE_EXECUTE: /* it would outlive exec, and forbid the code cache */
    case GET_AUXV:
        return -EINVAL;
    }
    long result = pass_on(thread, call);
    if ((int)call->arguments[0] == PR_SET_NAME)
        tool_thread_renamed(thread);
    return result;
}

static long trace(struct vm_thread *thread, const struct isa_call *call) {
    long result = pass_on(thread, call);
    thread->is_debugged |= call->arguments[0] == PTRACE_TRACEME && !result;
    return result;
}

static long carry_out(struct vm_thread *thread, struct isa_call *call) {
    switch (call->number) {
    case SYS_mmap:
        return address_space_mmap(thread, call);
    case SYS_munmap:
        return address_space_munmap(thread, call);
    case SYS_mprotect:
    case SYS_pkey_mprotect:
        return address_space_mprotect(thread, call);
    case SYS_mremap:
        return address_space_mremap(thread, call);
    case SYS_brk:
        return address_space_brk(thread, call->arguments[0]);
    case SYS_madvise:
        return address_space_madvise(thread, call);
    case SYS_shmdt:
        return address_space_shmdt(thread, call);
    case SYS_getrlimit:
    case SYS_setrlimit:
    case SYS_prlimit64:
        return limits_call(thread, call);
    case SYS_chroot:
        return file_names_change_root(call);
    case SYS_ptrace:
        return trace(thread, call);
    case SYS_mlockall: /* our sparse gigabytes must stay sparse */
        call->arguments[0] |= call->arguments[0] ? MCL_ONFAULT : 0;
        return pass_on(thread, call);
    case SYS_rt_sigaction:
        return signals_action(thread, call);
    case SYS_rt_sigprocmask:
        thread->catches_faults = false;
        return pass_on(thread, call);
    case SYS_sigaltstack:
        return signals_alternate_stack(thread, call);
#ifdef SYS_fork
    case SYS_fork:
    case SYS_vfork:
#endif
    case SYS_clone:
    case SYS_clone3:
        return clone_task(thread, call);
    case SYS_exit:
    case SYS_exit_group:
        return clone_exit(thread, call);
    case SYS_execve:
    case SYS_execveat:
        return exec_program(thread, call);
    case SYS_prctl:
        return process_control(thread, call);
    case SYS_rseq: /* the kernel would compare the real pc with the guest's critical sections */
    case SYS_seccomp:
        return -ENOSYS;
    default:
        return pass_on(thread, call);
    }
}

static bool handle(struct vm_thread *thread) {
    struct isa_call call;
    long result;
    isa_read_call(&thread->cpu, &call);
    if (thread->cpu.interrupted)
        return false;
    pid_aliases_in_arguments(&call);
    if (!tool_syscall(thread, &call, &result) && !isa_answer_call(&thread->cpu, &call, &result)) {
        if (call.number == SYS_rt_sigreturn)
            return signals_return(thread);
        result = repeatable_carry_out(thread, &call, carry_out);
        tool_syscall_done(&call, result);
    }
    if (result != ISA_NOT_STARTED)
        isa_finish_call(&thread->cpu, result);
    return result != ISA_NOT_STARTED;
}

bool syscalls_handle(struct vm_thread *thread) {
    stress_stop(thread);
    bool started = handle(thread);
    stress_start(thread);
    return started;
}
