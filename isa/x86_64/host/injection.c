/* The registers that stub.S expects; see isa/host/injection.h. */
#include "isa/host/injection.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>

extern const uint8_t x86_stub[], x86_stub_gate[], x86_stub_to_program[], x86_stub_to_kernel[],
    x86_stub_end[];

const bool INJECTION_NEEDS_SIGHTING = false;
const unsigned INJECTION_FRAME_POINTER = 6;
const uint32_t INJECTION_AUDIT_ARCH = AUDIT_ARCH_X86_64;
const struct injection_call INJECTION_OWN_CALLS[] = {{SYS_arch_prctl, "arch_prctl"}, {0}};

const void *injection_stub(size_t *size) {
    *size = (uintptr_t)x86_stub_end - (uintptr_t)x86_stub;
    return x86_stub;
}

static uint64_t address_of(const uint8_t *label, uint64_t stub) {
    return stub + ((uintptr_t)label - (uintptr_t)x86_stub);
}

struct native_exits injection_exits(uint64_t stub) {
    return (struct native_exits){address_of(x86_stub_to_program, stub),
                                 address_of(x86_stub_to_kernel, stub)};
}

/* Does what the kernel does when it resumes a thread in a system call and runs no handler. */
static enum native_wait resume_call(struct user_regs_struct *r) {
    enum { RESTART = 512, RESTART_ALWAYS, RESTART_WITHOUT_HANDLER, RESTART_BY_BLOCK = 516 };
    int64_t error = -(int64_t)r->rax;
    if ((int32_t)r->orig_rax < 0)
        return NATIVE_NOT_WAITING;
    if (r->orig_rax == SYS_execve && error == ENOSYS) /* it has succeeded, but not yet returned */
        r->rax = 0;
    if (error != RESTART_BY_BLOCK && (error < RESTART || error > RESTART_WITHOUT_HANDLER))
        return error == EINTR ? NATIVE_INTERRUPTED : NATIVE_NOT_WAITING;
    r->rip -= NATIVE_CALL_SIZE;
    r->rax = error == RESTART_BY_BLOCK ? SYS_restart_syscall : r->orig_rax;
    return error == RESTART          ? NATIVE_RESTARTS
           : error == RESTART_ALWAYS ? NATIVE_NOT_WAITING
                                     : NATIVE_RESTARTS_UNHEARD;
}

int injection_read(pid_t tid, const struct injection_sighting *seen, struct native_thread *thread) {
    struct user_regs_struct r;
    (void)seen;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &r))
        return -errno;
    if (r.cs != NATIVE_USER_CODE)
        return -ENOEXEC;
    enum native_wait wait = resume_call(&r);
    *thread = (struct native_thread){
        .frame = {.general = {r.rax, r.rcx, r.rdx, r.rbx, r.rsp, r.rbp, r.rsi, r.rdi, r.r8, r.r9,
                              r.r10, r.r11, r.r12, r.r13, r.r14, r.r15},
                  .pc = r.rip,
                  .code_segment = NATIVE_USER_CODE,
                  .flags = r.eflags,
                  .stack_pointer = r.rsp,
                  .stack_segment = NATIVE_USER_DATA},
        .bases = {r.fs_base, r.gs_base, r.gs},
        .wait = wait,
        .call_number = (int32_t)r.orig_rax,
    };
    return 0;
}

static int redirect(pid_t tid, const struct native_thread *thread, struct user_regs_struct r) {
    struct user_regs_struct now;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &now))
        return -errno;
    r.cs = now.cs, r.ss = now.ss, r.ds = now.ds, r.es = now.es, r.fs = now.fs, r.gs = now.gs;
    r.fs_base = now.fs_base, r.gs_base = now.gs_base;
    r.rsp = native_frame_address(thread->frame.stack_pointer);
    r.orig_rax = UINT64_MAX; /* so that the kernel restarts no call */
    return ptrace(PTRACE_SETREGS, tid, NULL, &r) ? -errno : 0;
}

int injection_map_arena(pid_t tid, const struct native_thread *thread, uint64_t stub,
                        uint64_t arena, uint64_t size, uint64_t used_size) {
    return redirect(tid, thread,
                    (struct user_regs_struct){.rip = stub,
                                              .rdi = arena,
                                              .rsi = size,
                                              .rdx = PROT_NONE,
                                              .r10 = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE |
                                                     MAP_FIXED_NOREPLACE,
                                              .r8 = UINT64_MAX,
                                              .r12 = used_size});
}

int injection_start_runtime(pid_t tid, const struct native_thread *thread, uint64_t entry,
                            uint64_t plan) {
    return redirect(tid, thread, (struct user_regs_struct){.rip = entry, .rsi = plan});
}

int injection_send_to_gate(pid_t tid, const struct native_thread *thread, uint64_t stub,
                           struct injection_gate gate, uint64_t argument) {
    return redirect(tid, thread,
                    (struct user_regs_struct){.rip = address_of(x86_stub_gate, stub),
                                              .rdi = gate.address,
                                              .rsi = FUTEX_CMP_REQUEUE_PRIVATE, /* of nobody */
                                              .r8 = gate.address,
                                              .r9 = gate.open_value,
                                              .rbx = gate.function,
                                              .r12 = argument});
}

uint64_t injection_unwind_registers(const struct native_frame *frame,
                                    uint64_t registers[UNWIND_MAX_REGISTERS]) {
    static const uint8_t dwarf_number[16] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
    for (unsigned i = 0; i < sizeof dwarf_number; i++)
        registers[dwarf_number[i]] = frame->general[i];
    registers[UNWIND_MACHINE.program_counter] = frame->pc;
    return (UINT64_C(2) << UNWIND_MACHINE.program_counter) - 1;
}

/* libc's code for that has a table. */
size_t injection_signal_frame_offset(const uint8_t code[8]) {
    (void)code;
    return 0;
}

const char *injection_obstacle(const char *status) {
    return strstr(status, "\nx86_Thread_features:\tshstk")
               ? "it uses a shadow stack; start it with GLIBC_TUNABLES=glibc.cpu.hwcaps=-SHSTK"
               : NULL;
}
