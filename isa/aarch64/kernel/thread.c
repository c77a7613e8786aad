/* A thread's registers outside generated code: start-up, system calls and emulated instructions.
 *
 * Runs in the dispatcher. */
#include "isa/aarch64/decode/shape.h"
#include "isa/aarch64/kernel/boundary.h"
#include "isa/aarch64/kernel/features.h"

#include <errno.h>
#include <sys/syscall.h>

enum { CALL_NUMBER = 8 }; /* the register */

static struct isa_sources replaced;

void isa_thread_init(struct isa_thread *thread) {
    RUNTIME_CHECK((uintptr_t)thread % _Alignof(struct isa_thread) == 0);
    thread->interrupted = 0;
}

long isa_thread_install(struct isa_thread *thread) {
    __asm__ volatile("mov x18, %0" : : "r"((char *)thread + ARM_THREAD_BASE) : "memory");
    return 0;
}

void isa_thread_start(struct isa_thread *thread, uint64_t pc, uint64_t stack_pointer) {
    thread->pc = pc;
    isa_set_stack_pointer(&thread->registers, stack_pointer);
}

void isa_copy_registers(struct isa_thread *to, const struct isa_thread *from) {
    __builtin_memcpy(to->registers.general, from->registers.general, sizeof to->registers.general);
    to->registers.flags = from->registers.flags;
    to->registers.thread_pointer = from->registers.thread_pointer;
    to->registers.reservation.address = 0;
    to->pc = from->pc;
}

void isa_set_thread_pointer(struct isa_thread *thread, uint64_t address) {
    thread->registers.thread_pointer = address;
}

/* ---- System calls ---- */

void isa_read_call(const struct isa_thread *thread, struct isa_call *call) {
    const uint64_t *x = thread->registers.general;
    *call = (struct isa_call){(int32_t)x[CALL_NUMBER], {x[0], x[1], x[2], x[3], x[4], x[5]}};
}

/* Any return from the kernel clears the exclusive monitor. */
void isa_finish_call(struct isa_thread *thread, long result) {
    thread->registers.general[0] = result;
    thread->registers.reservation.address = 0;
}

void isa_set_call_number(struct isa_thread *thread, long number) {
    thread->registers.general[CALL_NUMBER] = number;
    thread->registers.waits_at = thread->pc - NATIVE_CALL_SIZE;
}

long isa_guest_call(const struct isa_call *call) {
    return arm_guest_call(call, &isa_current_thread()->interrupted);
}

/* These calls turn on features that the guest has been told are missing. */
bool isa_refuses_call(const struct isa_call *call) {
    enum { MAP_SHADOW_STACK = 453, TAGGED_ADDRESSES = 1 };
    enum { SET_SVE = 50, GET_SVE, SET_TAGGING = 55, SET_SME = 63, GET_SME };
    enum { GET_SHADOW_STACK = 74, SET_SHADOW_STACK, LOCK_SHADOW_STACK };
    int request = (int)call->arguments[0];
    if (call->number != SYS_prctl)
        return call->number == MAP_SHADOW_STACK;
    return request == SET_SVE || request == GET_SVE || request == SET_SME || request == GET_SME ||
           (request >= GET_SHADOW_STACK && request <= LOCK_SHADOW_STACK) ||
           (request == SET_TAGGING && call->arguments[1] > TAGGED_ADDRESSES);
}

bool isa_answer_call(struct isa_thread *thread, const struct isa_call *call, long *result) {
    (void)thread;
    if (!isa_refuses_call(call))
        return false;
    *result = call->number == SYS_prctl ? -EINVAL : -ENOSYS;
    return true;
}

/* The kernel emulates no address for 64-bit programs. */
uint64_t isa_kernel_entry_substitute(uint64_t address) {
    (void)address;
    return 0;
}

/* ---- Emulated instructions ---- */

/* The keys that sign pointers are random too. While they are off, signing leaves a pointer as it
 * is. Kernels before 5.13, and processors without keys, refuse. */
void isa_replace_sources(struct isa_sources sources) {
    enum { SET_ENABLED_KEYS = 60, ADDRESS_KEYS = 15 };
    replaced = sources;
    shape_emulate_sources();
    isa_syscall(SYS_prctl, SET_ENABLED_KEYS, ADDRESS_KEYS, 0, 0, 0, 0);
}

/* The guest's counter counts nanoseconds, as all do from Armv8.6 on. */
enum { COUNTER_MEGAHERTZ = 1000 };

static uint64_t simulated_counter(void) {
    uint64_t cycles = replaced.time_stamp(), megahertz = replaced.megahertz();
    return cycles / megahertz * COUNTER_MEGAHERTZ +
           cycles % megahertz * COUNTER_MEGAHERTZ / megahertz;
}

static enum isa_emulated undefined(const struct isa_thread *thread, struct isa_signal *fault) {
    isa_describe_fault(fault, SIGILL, ISA_ILLEGAL_CODE, thread->pc - INSTRUCTION_SIZE);
    return ISA_FAULTED;
}

enum isa_emulated isa_emulate(struct isa_thread *thread, const struct isa_traits *instruction,
                              struct isa_signal *fault) {
    const struct shape *shape = shape_of(instruction);
    uint64_t value = 0;
    switch (shape->emulation) {
    case EMULATE_READ_IDENTITY:
        if (!features_read_register(shape->key, &value))
            return undefined(thread, fault);
        break;
    case EMULATE_READ_COUNTER:
        value = simulated_counter();
        break;
    case EMULATE_READ_FREQUENCY:
        value = COUNTER_MEGAHERTZ * UINT64_C(1000000);
        break;
    case EMULATE_READ_RANDOM:
        if (!features_have_random_numbers())
            return undefined(thread, fault);
        value = replaced.random();
        thread->registers.flags = 0; /* it has succeeded */
        break;
    case EMULATE_PAUSE:
        replaced.pause();
        return ISA_EMULATED;
    case EMULATE_REQUEST: /* the tool has seen it */
        return ISA_EMULATED;
    default:
        return ISA_UNSUPPORTED;
    }
    unsigned destination = field_of(shape->key, FIELD_D);
    if (destination <= REGISTER_LINK)
        thread->registers.general[destination] = value;
    return ISA_EMULATED;
}
