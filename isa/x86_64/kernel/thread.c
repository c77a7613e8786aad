/* A thread's registers outside generated code: start-up, system calls and emulated instructions.
 *
 * Runs in the dispatcher. */
#include "isa/x86_64/decode/shape.h"
#include "isa/x86_64/emit/offsets.h"
#include "isa/x86_64/emit/routines.h"
#include "isa/x86_64/kernel/guest_flags.h"
#include "isa/x86_64/kernel/guest_memory.h"
#include "isa/x86_64/kernel/host_features.h"
#include "isa/x86_64/kernel/segments.h"
#include "isa/x86_64/kernel/sources.h"

#include <asm/prctl.h>
#include <errno.h>
#include <sys/syscall.h>

void isa_thread_init(struct isa_thread *thread) {
    RUNTIME_CHECK((uintptr_t)thread % _Alignof(struct isa_thread) == 0);
    thread->anchor.self = thread;
    thread->registers.field_guards = ISA_FIELD_GUARDS;
    thread->anchor.base = (char *)thread + THREAD_BASE;
    thread->interrupted = 0;
}

long isa_thread_install(struct isa_thread *thread) {
    enum { HAS_FSGSBASE = 1 };
    long result = isa_syscall(SYS_arch_prctl, ARCH_SET_GS, (long)thread, 0, 0, 0, 0);
    /* gVisor refuses the call, but keeps the base that the instruction sets. */
    if (result != -EINVAL || !(host_cpuid(7, 0).ebx & HAS_FSGSBASE))
        return result;
    __asm__ volatile("wrgsbase %0" : : "r"(thread) : "memory");
    return 0;
}

void isa_thread_start(struct isa_thread *thread, uint64_t pc, uint64_t stack_pointer) {
    thread->pc = pc;
    thread->registers.general[X86_RSP] = stack_pointer;
    thread->registers.flags = FLAGS_INITIAL;
}

void isa_copy_registers(struct isa_thread *to, const struct isa_thread *from) {
    to->registers = from->registers;
    to->pc = from->pc;
    to->traps_each_step = from->traps_each_step;
    to->gs_selector = from->gs_selector;
}

void isa_set_thread_pointer(struct isa_thread *thread, uint64_t address) {
    thread->registers.fs_base = address;
}

void isa_recover_flags(struct isa_thread *thread, enum isa_flags flags) {
    struct isa_registers *registers = &thread->registers;
    if (flags == ISA_FLAGS_SAVED)
        registers->flags = (registers->flags & ~(uint64_t)FLAGS_ARITHMETIC) |
                           (registers->saved_flags >> 8 & (uint8_t)FLAGS_ARITHMETIC) |
                           (registers->saved_flags & 1 ? FLAG_OVERFLOW : 0);
}

void isa_read_call(const struct isa_thread *thread, struct isa_call *call) {
    const uint64_t *r = thread->registers.general;
    *call =
        (struct isa_call){(int32_t)r[X86_RAX],
                          {r[X86_RDI], r[X86_RSI], r[X86_RDX], r[X86_R10], r[X86_R8], r[X86_R9]}};
}

void isa_finish_call(struct isa_thread *thread, long result) {
    thread->registers.general[X86_RAX] = result;
    thread->registers.general[X86_RCX] = thread->pc;
    thread->registers.general[X86_R11] = guest_flags(thread);
}

static long set_fs_base(struct isa_thread *thread, uint64_t base) {
    long result = isa_syscall(SYS_arch_prctl, ARCH_SET_FS, (long)base, 0, 0, 0, 0);
    if (!result)
        thread->registers.fs_base = base;
    return result;
}

bool isa_answer_call(struct isa_thread *thread, const struct isa_call *call, long *result) {
    enum { MAP_SHADOW_STACK = 453, X32_CALLS = 0x40000000 };
    if (call->number == MAP_SHADOW_STACK || call->number & X32_CALLS) {
        *result = -ENOSYS;
        return true;
    }
    if (call->number != SYS_arch_prctl)
        return false;
    uint64_t value = call->arguments[1];
    switch ((int)call->arguments[0]) {
    case ARCH_SET_FS:
        *result = set_fs_base(thread, value);
        break;
    case ARCH_SET_GS:
        *result = value < ISA_ADDRESS_LIMIT ? 0 : -EPERM;
        if (!*result)
            thread->registers.gs_base = value, thread->gs_selector = 0;
        break;
    case ARCH_GET_GS: /* asking for fs first has the kernel check the pointer */
        *result = isa_syscall(SYS_arch_prctl, ARCH_GET_FS, (long)value, 0, 0, 0, 0);
        if (!*result)
            memcpy((void *)value, &thread->registers.gs_base, sizeof value);
        break;
    case ARCH_GET_FS:
    case ARCH_GET_CPUID:
        return false;
    default: /* shadow stacks, AMX, tagged addresses and faulting CPUID */
        *result = -EINVAL;
    }
    return true;
}

/* The vsyscall page of old static programs has three entries, and no code that can be read. */
uint64_t isa_kernel_entry_substitute(uint64_t address) {
    enum { SPACING = 1024 };
    static const uint64_t page = UINT64_C(0xffffffffff600000);
    extern const uint8_t x86_vsyscalls[3][16];
    uint64_t entry = (address - page) / SPACING;
    return entry < 3 && address % SPACING == 0 ? (uintptr_t)x86_vsyscalls[entry] : 0;
}

static enum isa_emulated protection_fault(struct isa_signal *fault) {
    isa_describe_fault(fault, SIGSEGV, SI_KERNEL, 0);
    return ISA_FAULTED;
}

enum isa_emulated copy_for_guest(void *to, const void *from, size_t size, uint64_t address,
                                 struct isa_signal *fault) {
    enum { USER_READ = 4, USER_WRITE = 6 };
    size_t copied = isa_copy(to, from, size);
    if (copied == size)
        return ISA_EMULATED;
    uint8_t resident;
    bool is_mapped = !isa_syscall(SYS_mincore, (long)(address + copied) & -ISA_SMALLEST_PAGE, 1,
                                  (long)&resident, 0, 0, 0);
    isa_describe_fault(fault, SIGSEGV, is_mapped ? SEGV_ACCERR : SEGV_MAPERR, address + copied);
    fault->details.error = (uintptr_t)to == address ? USER_WRITE : USER_READ;
    return ISA_FAULTED;
}

static enum isa_emulated move_flags(struct isa_thread *thread, bool pushes, size_t size,
                                    struct isa_signal *fault) {
    uint64_t *stack_pointer = &thread->registers.general[X86_RSP];
    uint64_t flags = guest_flags(thread), place = *stack_pointer - (pushes ? size : 0);
    if (pushes ? copy_for_guest((void *)place, &flags, size, place, fault)
               : copy_for_guest(&flags, (void *)place, size, place, fault))
        return ISA_FAULTED;
    set_guest_flags(thread, flags);
    *stack_pointer = place + (pushes ? 0 : size);
    return ISA_EMULATED;
}

static enum isa_emulated return_from_interrupt(struct isa_thread *thread,
                                               struct isa_signal *fault) {
    struct {
        uint64_t pc, code_segment, flags, stack_pointer, stack_segment;
    } frame;
    enum { USER_CODE_64 = 0x33 };
    uint64_t *stack_pointer = &thread->registers.general[X86_RSP];
    if (copy_for_guest(&frame, (void *)*stack_pointer, sizeof frame, *stack_pointer, fault))
        return ISA_FAULTED;
    if ((uint16_t)frame.code_segment != USER_CODE_64)
        return ISA_UNSUPPORTED;
    thread->pc = frame.pc;
    set_guest_flags(thread, frame.flags);
    *stack_pointer = frame.stack_pointer;
    return ISA_EMULATED;
}

enum isa_emulated isa_emulate(struct isa_thread *thread, const struct isa_traits *instruction,
                              struct isa_signal *fault) {
    const struct shape *shape = shape_of(instruction);
    uint64_t *r = thread->registers.general;
    uint64_t width = shape->properties & SHAPE_WIDE ? UINT64_MAX : UINT32_MAX;
    switch ((enum emulation)shape->detail) {
    case EMULATE_CPUID: {
        struct cpuid_result result = guest_cpuid(r[X86_RAX], r[X86_RCX]);
        r[X86_RAX] = result.eax, r[X86_RBX] = result.ebx;
        r[X86_RCX] = result.ecx, r[X86_RDX] = result.edx;
        return ISA_EMULATED;
    }
    case EMULATE_XGETBV: {
        if ((uint32_t)r[X86_RCX] > 1)
            return protection_fault(fault);
        uint64_t state = guest_xgetbv(r[X86_RCX]);
        r[X86_RAX] = (uint32_t)state, r[X86_RDX] = state >> 32;
        return ISA_EMULATED;
    }
    case EMULATE_READ_GS_BASE:
        r[shape->first_register] = thread->registers.gs_base & width;
        return ISA_EMULATED;
    case EMULATE_WRITE_GS_BASE:
        thread->registers.gs_base = r[shape->first_register] & width;
        return ISA_EMULATED;
    case EMULATE_WRITE_FS_BASE:
        return set_fs_base(thread, r[shape->first_register] & width) ? protection_fault(fault)
                                                                     : ISA_EMULATED;
    case EMULATE_LOAD_FS:
    case EMULATE_LOAD_GS:
    case EMULATE_STORE_GS:
        return segments_emulate(thread, instruction, fault);
    case EMULATE_IRET:
        return return_from_interrupt(thread, fault);
    case EMULATE_MOVE_FLAGS:
        return move_flags(thread, instruction->accesses[0].writes, instruction->accesses[0].size,
                          fault);
    case EMULATE_REQUEST: /* the tool has seen it */
        return ISA_EMULATED;
    case EMULATE_UNSUPPORTED:
        break;
    default:
        sources_emulate(&thread->registers, shape->detail - EMULATE_SOURCE, shape->first_register);
        return ISA_EMULATED;
    }
    return ISA_UNSUPPORTED;
}
