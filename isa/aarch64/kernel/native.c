/* Takes a native thread's registers, and gives them back; see isa/native.h. Runs outside generated
 * code, and at the end in the host's signal handler. */
#include "isa/aarch64/decode/shape.h"
#include "isa/aarch64/kernel/boundary.h"

#include <errno.h>
#include <sys/syscall.h>

void isa_take_registers(struct isa_thread *thread, const struct native_thread *native) {
    struct isa_registers *registers = &thread->registers;
    __builtin_memcpy(registers->general, native->frame.general, sizeof native->frame.general);
    isa_set_stack_pointer(registers, native->frame.stack_pointer);
    registers->flags = native->frame.state & ARM_CONDITION_FLAGS;
    registers->thread_pointer = native->bases.thread_pointer;
    registers->waits_at = native->frame.link ? native->frame.pc : 0;
    thread->pc = native->frame.pc;
}

struct native_frame isa_native_frame(const struct isa_thread *thread, uint64_t mask) {
    struct native_frame frame = arm_context_of(thread, mask);
    frame.link = frame.pc == thread->registers.waits_at && frame.general[8] == SYS_restart_syscall;
    return frame;
}

/* The frame puts x18 back. */
void isa_thread_uninstall(const struct isa_thread *thread) {
    __asm__ volatile("msr tpidr_el0, %0" : : "r"(thread->registers.thread_pointer));
}

/* A guest that was shown fewer features runs as well on the host. */
bool isa_suits_host(void) {
    return true;
}

static _Noreturn void return_from_signal(const struct native_frame *context) {
    __asm__ volatile("mov sp, %0; b arm_restorer"
                     :
                     : "r"((uintptr_t)context - sizeof(siginfo_t))
                     : "memory");
    __builtin_unreachable();
}

void isa_go_native(struct isa_thread *thread, uint64_t mask, const stack_t *alternate_stack) {
    _Alignas(16) struct native_frame frame = arm_context_of(thread, mask);
    __builtin_memcpy(&frame.alternate_stack, alternate_stack, sizeof *alternate_stack);
    isa_thread_uninstall(thread);
    return_from_signal(&frame);
}

void isa_exit_to_program(const struct native_exits *exits, uint64_t frame, volatile uint32_t *users,
                         uint64_t start, uint64_t size) {
    register uint64_t x0 __asm__("x0") = start;
    register uint64_t x1 __asm__("x1") = size;
    register volatile uint32_t *x2 __asm__("x2") = users;
    __asm__ volatile("mov sp, %0; ret %1"
                     :
                     : "r"(frame), "r"(exits->to_program), "r"(x0), "r"(x1), "r"(x2)
                     : "memory");
    __builtin_unreachable();
}

void isa_exit_to_kernel(const struct native_exits *exits, volatile uint32_t *in_use,
                        const struct isa_call *call) {
    register uint64_t x0 __asm__("x0") = call->arguments[0];
    register volatile uint32_t *x2 __asm__("x2") = in_use;
    register long x8 __asm__("x8") = call->number;
    __asm__ volatile("ret %0" : : "r"(exits->to_kernel), "r"(x0), "r"(x2), "r"(x8) : "memory");
    __builtin_unreachable();
}

void isa_restore_call(struct isa_thread *thread, const struct native_thread *native) {
    thread->registers.general[0] = native->bases.first_argument;
}

/* That is an adr, or an adrp that an add to the same register follows. */
uint64_t isa_constant_address(const struct isa_instruction *instruction) {
    enum { ADD_IMMEDIATE = 0x244 }; /* the top ten bits */
    uint32_t word = word_of(instruction), next = word_at(instruction->bytes + INSTRUCTION_SIZE);
    if (shape_of(instruction->traits)->kind != KIND_ADR)
        return 0;
    bool is_completed = word >> 31 && next >> 22 == ADD_IMMEDIATE &&
                        field_of(next, FIELD_N) == field_of(word, FIELD_D);
    return relative_target_of(instruction) + (is_completed ? bits_of(next, 10, 12) : 0);
}

/* A call that is just about to begin looks like one that the kernel wants restarted. Taking it for
 * that is the same as if the signal had come a moment later. */
enum native_wait isa_context_wait(const void *context) {
    const struct native_frame *frame = context;
    const uint8_t *pc = isa_context_pc(context);
    if (pc == arm_call_done && frame->general[0] == (uint64_t)-EINTR)
        return NATIVE_INTERRUPTED;
    return pc + NATIVE_CALL_SIZE == arm_call_done ? NATIVE_RESTARTS : NATIVE_NOT_WAITING;
}

/* The runtime's C never uses x17, and generated code makes no system calls. */
static bool is_x17_free(const uint8_t *pc) {
    return (pc >= arm_copy_words && pc <= arm_copy_done) || pc == arm_call_abandoned ||
           word_at(pc - INSTRUCTION_SIZE) == (uint32_t)ARM_SVC;
}

/* A jump needs a register. One is free wherever a thread can be found while it has a timeout to go
 * on with, except by a rare chance: just after a system call, or in a copy. */
void isa_context_resume(const struct native_exits *exits, void *context) {
    struct native_frame *frame = context;
    (void)exits;
    if (is_x17_free(isa_context_pc(context)))
        arm_resume_through_x17(frame);
    return_from_signal(frame);
}
