/* Takes a native thread's registers, and gives them back; see isa/native.h. Runs outside generated
 * code. The vector registers need no care, since the runtime leaves them alone. */
#include "isa/native.h"

#include "isa/x86_64/kernel/guest_flags.h"

#include <asm/prctl.h>
#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>

extern const uint8_t x86_call_done[], x86_context_slots[16];

void isa_take_registers(struct isa_thread *thread, const struct native_thread *native) {
    memcpy(thread->registers.general, native->frame.general, sizeof native->frame.general);
    thread->registers.fs_base = native->bases.thread_pointer;
    thread->registers.gs_base = native->bases.gs;
    thread->gs_selector = (uint16_t)native->bases.gs_selector;
    thread->pc = native->frame.pc;
    set_guest_flags(thread, native->frame.flags);
}

struct native_frame isa_native_frame(const struct isa_thread *thread, uint64_t mask) {
    struct native_frame frame = {.mask = mask,
                                 .pc = thread->pc,
                                 .code_segment = NATIVE_USER_CODE,
                                 .flags = guest_flags(thread),
                                 .stack_pointer = isa_stack_pointer(&thread->registers),
                                 .stack_segment = NATIVE_USER_DATA};
    memcpy(frame.general, thread->registers.general, sizeof frame.general);
    return frame;
}

void isa_thread_uninstall(const struct isa_thread *thread) {
    isa_syscall(SYS_arch_prctl, ARCH_SET_GS, (long)thread->registers.gs_base, 0, 0, 0, 0);
    if (thread->gs_selector)
        __asm__ volatile("mov %0, %%gs" : : "r"(thread->gs_selector));
}

void isa_exit_to_program(const struct native_exits *exits, uint64_t frame, volatile uint32_t *users,
                         uint64_t start, uint64_t size) {
    __asm__ volatile("mov %0, %%rsp; jmp *%1"
                     :
                     : "b"(frame), "c"(exits->to_program), "d"(users), "D"(start), "S"(size)
                     : "memory");
    __builtin_unreachable();
}

void isa_exit_to_kernel(const struct native_exits *exits, volatile uint32_t *in_use,
                        const struct isa_call *call) {
    __asm__ volatile("jmp *%0"
                     :
                     : "c"(exits->to_kernel), "d"(in_use), "a"(call->number),
                       "D"(call->arguments[0])
                     : "memory");
    __builtin_unreachable();
}

void isa_restore_call(struct isa_thread *thread, const struct native_thread *native) {
    isa_set_call_number(thread, native->call_number);
}

void isa_set_call_number(struct isa_thread *thread, long number) {
    thread->registers.general[X86_RAX] = number;
}

/* That is a lea relative to rip, or in a program that lies low, a mov of an immediate. */
uint64_t isa_constant_address(const struct isa_instruction *instruction) {
    enum { LEA = 0x8d, RIP_RELATIVE = 5, MOVE_TO_REGISTER = 0xb8, MOVE = 0xc7, FS = 0x64 };
    const uint8_t *opcode = instruction->bytes, *end = opcode + instruction->traits->length;
    int32_t constant;
    opcode += *opcode == FS;
    opcode += *opcode >> 4 == 4; /* REX */
    if (end - opcode <= (long)sizeof constant)
        return 0;
    memcpy(&constant, end - sizeof constant, sizeof constant);
    if (*opcode == LEA && (opcode[1] & 0xc7) == RIP_RELATIVE)
        return instruction->address + instruction->traits->length + constant;
    bool is_move = *opcode == MOVE || (*opcode & ~7) == MOVE_TO_REGISTER;
    return is_move && instruction->address <= INT32_MAX && constant > 0 ? constant : 0;
}

bool isa_refuses_call(const struct isa_call *call) {
    enum { MAP_SHADOW_STACK = 453 };
    int request = (int)call->arguments[0];
    return call->number == MAP_SHADOW_STACK ||
           (call->number == SYS_arch_prctl && (request < ARCH_SET_GS || request > ARCH_GET_CPUID));
}

/* A call that the kernel wants restarted has its pc at the syscall instruction, as one does that
 * has not begun. But only that instruction puts its own end into rcx. */
enum native_wait isa_context_wait(const void *context) {
    const greg_t *registers = ((const ucontext_t *)context)->uc_mcontext.gregs;
    greg_t done = (greg_t)x86_call_done;
    if (registers[REG_RIP] == done && registers[REG_RAX] == -EINTR)
        return NATIVE_INTERRUPTED;
    bool is_rewound = registers[REG_RIP] == done - NATIVE_CALL_SIZE && registers[REG_RCX] == done;
    return is_rewound ? NATIVE_RESTARTS : NATIVE_NOT_WAITING;
}

/* The kernel has put the guest's vector registers into the frame, and reset the real ones. */
static void load_vectors(const uint8_t *state) {
    enum { NOTE_OFFSET = 464 };
    const struct _fpx_sw_bytes *note = (const struct _fpx_sw_bytes *)(state + NOTE_OFFSET);
    if (note->magic1 == FP_XSTATE_MAGIC1)
        __asm__ volatile("xrstor64 (%0)"
                         :
                         : "r"(state), "a"((uint32_t)note->xstate_bv),
                           "d"((uint32_t)(note->xstate_bv >> 32))
                         : "memory");
    else
        __asm__ volatile("fxrstor64 (%0)" : : "r"(state) : "memory");
}

void isa_context_resume(const struct native_exits *exits, void *context) {
    const mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
    const greg_t *r = machine->gregs;
    struct native_frame frame = {.mask = *isa_context_mask(context),
                                 .pc = r[REG_RIP],
                                 .code_segment = NATIVE_USER_CODE,
                                 .flags = r[REG_EFL],
                                 .stack_pointer = r[REG_RSP],
                                 .stack_segment = NATIVE_USER_DATA};
    for (unsigned i = 0; i < 16; i++)
        frame.general[i] = r[x86_context_slots[i]];
    load_vectors((const uint8_t *)machine->fpregs);
    isa_exit_to_program(exits, (uintptr_t)&frame, &(uint32_t){2}, 0, 0);
}
