/* The registers that stub.S expects; see isa/host/injection.h. */
#include "isa/host/injection.h"

#include <elf.h>
#include <errno.h>
#include <linux/audit.h>
#include <linux/futex.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <time.h>

extern const uint8_t arm_stub[], arm_stub_gate[], arm_stub_to_program[], arm_stub_to_kernel[],
    arm_stub_end[];

const bool INJECTION_NEEDS_SIGHTING = true;
const unsigned INJECTION_FRAME_POINTER = 29;
const uint32_t INJECTION_AUDIT_ARCH = AUDIT_ARCH_AARCH64;
const struct injection_call INJECTION_OWN_CALLS[] = {{SYS_rt_sigreturn, "rt_sigreturn"}, {0}};

const void *injection_stub(size_t *size) {
    *size = (uintptr_t)arm_stub_end - (uintptr_t)arm_stub;
    return arm_stub;
}

static uint64_t address_of(const uint8_t *label, uint64_t stub) {
    return stub + ((uintptr_t)label - (uintptr_t)arm_stub);
}

struct native_exits injection_exits(uint64_t stub) {
    return (struct native_exits){address_of(arm_stub_to_program, stub),
                                 address_of(arm_stub_to_kernel, stub)};
}

/* Fails with -ENOEXEC if the set is smaller than that of a 64-bit program. */
static int read_set(pid_t tid, long set, void *registers, size_t size) {
    struct iovec place = {registers, size};
    if (ptrace(PTRACE_GETREGSET, tid, set, &place))
        return -errno;
    return place.iov_len == size ? 0 : -ENOEXEC;
}

/* Any system call would clear the parts of SVE's and SME's registers that NEON lacks. */
static bool has_scalable_registers(pid_t tid) {
    enum { STREAMING_SET = 0x40b, IN_USE = 1 };
    struct {
        uint32_t size, largest_size;
        uint16_t length, largest_length, flags, reserved;
    } head;
    return (!read_set(tid, NT_ARM_SVE, &head, sizeof head) && head.flags & IN_USE) ||
           (!read_set(tid, STREAMING_SET, &head, sizeof head) && head.flags & IN_USE);
}

/* The kernel shows neither the error with which it rewinds a call, nor the call's number. So the
 * wait is judged by what the thread was last seen to be in. */
static bool is_same_call(const struct user_regs_struct *r, const struct injection_sighting *seen) {
    return seen->is_in_call && seen->stack_pointer == r->sp &&
           !memcmp(seen->arguments + 1, r->regs + 1, sizeof seen->arguments - sizeof *r->regs) &&
           (uint64_t)seen->number == r->regs[8];
}

static bool kernel_keeps_deadline(const struct injection_sighting *call) {
    int operation = (int)call->arguments[1] & FUTEX_CMD_MASK;
    return call->number == SYS_restart_syscall || call->number == SYS_nanosleep ||
           (call->number == SYS_clock_nanosleep && !(call->arguments[1] & TIMER_ABSTIME)) ||
           (call->number == SYS_futex && call->arguments[3] &&
            (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET));
}

static enum native_wait kind_of_restart(const struct injection_sighting *call) {
    int operation = (int)call->arguments[1] & FUTEX_CMD_MASK;
    switch (call->number) {
    case SYS_clock_nanosleep:
    case SYS_msgrcv:
    case SYS_msgsnd:
    case SYS_ppoll:
    case SYS_pselect6:
    case SYS_rt_sigsuspend:
        return NATIVE_RESTARTS_UNHEARD;
    case SYS_futex: /* the others are restarted whatever happens */
        return operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET ? NATIVE_RESTARTS
                                                                         : NATIVE_NOT_WAITING;
    default:
        return NATIVE_RESTARTS;
    }
}

/* Does what the kernel does when it resumes a thread in a system call and runs no handler. It has
 * already moved the pc back, and put the first argument back in x0. */
static enum native_wait resume_call(struct user_regs_struct *r,
                                    const struct injection_sighting *seen) {
    if (!is_same_call(r, seen))
        return NATIVE_NOT_WAITING;
    if (r->pc == seen->pc && r->regs[0] == (uint64_t)-EINTR)
        return NATIVE_INTERRUPTED;
    if (r->pc != seen->pc - NATIVE_CALL_SIZE || r->regs[0] != seen->arguments[0])
        return NATIVE_NOT_WAITING;
    if (!kernel_keeps_deadline(seen))
        return kind_of_restart(seen);
    r->regs[8] = SYS_restart_syscall;
    return NATIVE_RESTARTS_UNHEARD;
}

int injection_read(pid_t tid, const struct injection_sighting *seen, struct native_thread *thread) {
    struct user_regs_struct r;
    struct user_fpsimd_struct vectors;
    uint64_t thread_pointer;
    int error = read_set(tid, NT_PRSTATUS, &r, sizeof r);
    error = error ? error : read_set(tid, NT_PRFPREG, &vectors, sizeof vectors);
    error = error ? error : read_set(tid, NT_ARM_TLS, &thread_pointer, sizeof thread_pointer);
    if (error)
        return error;
    enum native_wait wait = resume_call(&r, seen);
    if (wait == NATIVE_NOT_WAITING && has_scalable_registers(tid))
        return -EBUSY;
    *thread = (struct native_thread){
        .frame = {.link = wait == NATIVE_RESTARTS_UNHEARD && r.regs[8] == SYS_restart_syscall,
                  .alternate_stack.flags = ARM_KEEP_SIGNAL_STACK,
                  .stack_pointer = r.sp,
                  .pc = r.pc,
                  .state = r.pstate,
                  .vectors = {{ARM_VECTORS_MAGIC, sizeof(struct arm_vectors)},
                              vectors.fpsr,
                              vectors.fpcr}},
        .bases = {thread_pointer, seen->arguments[0]},
        .wait = wait,
        .call_number = (int32_t)seen->number,
    };
    memcpy(thread->frame.general, r.regs, sizeof r.regs);
    memcpy(thread->frame.vectors.registers, vectors.vregs, sizeof vectors.vregs);
    return 0;
}

/* The kernel restarts no call once the pc has been changed. */
static int redirect(pid_t tid, const struct native_thread *thread, struct user_regs_struct r) {
    enum { BRANCH_TYPE = 3 << 10 };
    r.sp = native_frame_address(thread->frame.stack_pointer);
    r.pstate = thread->frame.state & ~(uint64_t)BRANCH_TYPE;
    return ptrace(PTRACE_SETREGSET, tid, NT_PRSTATUS, &(struct iovec){&r, sizeof r}) ? -errno : 0;
}

int injection_map_arena(pid_t tid, const struct native_thread *thread, uint64_t stub,
                        uint64_t arena, uint64_t size, uint64_t used_size) {
    enum { FLAGS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE };
    return redirect(tid, thread,
                    (struct user_regs_struct){.pc = stub,
                                              .regs = {[1] = size,
                                                       [2] = PROT_NONE,
                                                       [3] = FLAGS,
                                                       [4] = UINT64_MAX,
                                                       [19] = arena,
                                                       [20] = used_size}});
}

int injection_start_runtime(pid_t tid, const struct native_thread *thread, uint64_t entry,
                            uint64_t plan) {
    return redirect(tid, thread, (struct user_regs_struct){.pc = entry, .regs[1] = plan});
}

int injection_send_to_gate(pid_t tid, const struct native_thread *thread, uint64_t stub,
                           struct injection_gate gate, uint64_t argument) {
    return redirect(
        tid, thread,
        (struct user_regs_struct){.pc = address_of(arm_stub_gate, stub),
                                  .regs = {[1] = FUTEX_CMP_REQUEUE_PRIVATE, /* of nobody */
                                           [4] = gate.address,
                                           [5] = gate.open_value,
                                           [19] = gate.function,
                                           [20] = argument}});
}

uint64_t injection_unwind_registers(const struct native_frame *frame,
                                    uint64_t registers[UNWIND_MAX_REGISTERS]) {
    memcpy(registers, frame->general, sizeof frame->general);
    registers[UNWIND_MACHINE.stack_pointer] = frame->stack_pointer;
    registers[UNWIND_MACHINE.program_counter] = frame->pc;
    return UINT32_MAX | UINT64_C(1) << UNWIND_MACHINE.program_counter;
}

size_t injection_signal_frame_offset(const uint8_t code[8]) {
    static const uint32_t signal_return[] = {0xd2800008 | SYS_rt_sigreturn << 5, (uint32_t)ARM_SVC};
    return memcmp(code, signal_return, sizeof signal_return) ? 0 : sizeof(siginfo_t);
}

/* The kernel does not say there whether a thread has a guarded control stack. */
const char *injection_obstacle(const char *status) {
    (void)status;
    return NULL;
}
