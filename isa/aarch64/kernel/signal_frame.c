/* Signal contexts. The isa_context_ functions run in the host's signal handler, and edit its
 * context. The rest run in the dispatcher, and build and undo the guest's signal frame as Linux
 * does on a processor without SVE or SME.
 *
 * The runtime never touches the vector registers, so the real ones are the guest's. */
#include "isa/aarch64/decode/shape.h"
#include "isa/aarch64/emit/leaving.h"
#include "isa/aarch64/kernel/boundary.h"
#include "isa/aarch64/kernel/features.h"

#include <sys/syscall.h>

enum { HAS_RESTORER = 0x04000000, ROOM_FOR_RECORDS = 4096, FRAME_POINTER = 29 };
/* Bits of PSTATE: the kind of branch that led to the pc, and those that only the kernel may set. */
enum { BRANCH_TYPE = 3 << 10, PRIVILEGED_STATE = 0x3df };

long isa_install_handler(int number, void (*handler)(int, siginfo_t *, void *), uint64_t flags) {
    struct isa_action action = {(uintptr_t)handler, flags | HAS_RESTORER, (uintptr_t)arm_restorer,
                                UINT64_MAX};
    return isa_syscall(SYS_rt_sigaction, number, (long)&action, 0, sizeof action.mask, 0, 0);
}

/* The handler inherits x18, and no state of the guest's disturbs C. */
void isa_context_entered(const void *context) {
    (void)context;
}

const uint8_t *isa_context_pc(const void *context) {
    return (const uint8_t *)((const struct native_frame *)context)->pc;
}

static void go_on_at(struct native_frame *context, const uint8_t *pc) {
    context->pc = (uintptr_t)pc;
    context->state &= ~(uint64_t)BRANCH_TYPE;
}

uint64_t *isa_context_mask(void *context) {
    return &((struct native_frame *)context)->mask;
}

/* If there is a syndrome, the kernel puts it straight after the vectors. */
void isa_context_details(const void *context, struct isa_signal *signal) {
    const struct native_frame *frame = context;
    signal->details = (struct isa_fault_details){
        frame->fault_address, frame->next.magic == ARM_SYNDROME_MAGIC ? frame->next_contents : 0};
}

bool isa_context_abandon_copy(void *context) {
    const uint8_t *pc = isa_context_pc(context);
    if (pc < arm_copy_words || pc >= arm_copy_done)
        return false;
    go_on_at(context, pc < arm_copy_bytes ? arm_copy_bytes : arm_copy_done);
    return true;
}

void isa_context_abandon_call(void *context) {
    const uint8_t *pc = isa_context_pc(context);
    if (pc >= arm_call_test && pc < arm_call_done)
        go_on_at(context, arm_call_abandoned);
}

bool isa_context_after_call(const void *context) {
    return isa_context_pc(context) == arm_call_done;
}

void isa_context_leave_code(struct isa_thread *thread, void *context) {
    (void)thread;
    go_on_at(context, arm_fault_exit());
}

/* Even brk leaves the pc at itself. */
bool isa_is_trap(const siginfo_t *info) {
    (void)info;
    return false;
}

void isa_describe_fault(struct isa_signal *signal, int number, int code, uint64_t address) {
    const uint64_t misaligned_pc = 0x8a000000, fetch_unmapped = 0x82000007,
                   fetch_forbidden = 0x8200000f;
    *signal = (struct isa_signal){.info = {.si_signo = number, .si_code = code}};
    if (code == SI_KERNEL)
        return;
    signal->info.si_addr = (void *)address;
    if (number == SIGBUS && code == BUS_ADRALN)
        signal->details.syndrome = misaligned_pc;
    else if (number == SIGSEGV || number == SIGBUS)
        signal->details = (struct isa_fault_details){
            address, number == SIGSEGV && code == SEGV_ACCERR ? fetch_forbidden : fetch_unmapped};
}

/* ---- The guest's frames ---- */

/* The part that is written. The rest of the room for records follows, and then a frame record that
 * links the handler's chain of frame pointers to the interrupted one. */
struct frame {
    siginfo_t info;
    struct native_frame context;
    struct arm_record last;
};
enum { FRAME_SIZE = offsetof(struct frame, context.vectors) + ROOM_FOR_RECORDS };
_Static_assert(FRAME_SIZE + 32 <= ISA_SIGNAL_STACK_NEED, "the frame fits");
_Static_assert(sizeof(stack_t) == sizeof(struct arm_signal_stack), "they are copied");

static uint64_t signal_return;

/* The vDSO's symbol for it has a version, and unwinders too know it by its two instructions. */
void isa_find_signal_return(uint64_t vdso_start, uint64_t vdso_end) {
    const size_t size = 2 * (size_t)INSTRUCTION_SIZE;
    for (uint64_t at = vdso_start; at + size <= vdso_end && !signal_return; at += INSTRUCTION_SIZE)
        if (!__builtin_memcmp((const void *)at, arm_restorer, size))
            signal_return = at;
}

struct native_frame arm_context_of(const struct isa_thread *thread, uint64_t mask) {
    const struct isa_registers *registers = &thread->registers;
    struct native_frame frame = {
        .alternate_stack.flags = ARM_KEEP_SIGNAL_STACK,
        .mask = mask,
        .stack_pointer = isa_stack_pointer(registers),
        .pc = thread->pc,
        .state = registers->flags | features_lasting_state(),
        .vectors.head = {ARM_VECTORS_MAGIC, sizeof frame.vectors},
    };
    __builtin_memcpy(frame.general, registers->general, sizeof frame.general);
    arm_save_vectors(&frame.vectors);
    return frame;
}

bool isa_enter_handler(struct isa_thread *thread, const struct isa_signal *signal,
                       const struct isa_action *action, uint64_t stack_top,
                       const stack_t *alternate_stack) {
    uint64_t *x = thread->registers.general;
    struct frame frame = {.info = signal->info, .context = arm_context_of(thread, signal->mask)};
    __builtin_memcpy(&frame.context.alternate_stack, alternate_stack, sizeof *alternate_stack);
    frame.context.fault_address = signal->details.address;
    if (signal->details.syndrome) {
        frame.context.next = (struct arm_record){ARM_SYNDROME_MAGIC, 2 * sizeof(uint64_t)};
        frame.context.next_contents = signal->details.syndrome;
    }
    const size_t link_size = 2 * sizeof *x;
    uint64_t link = (stack_top - link_size) & -UINT64_C(16), address = link - FRAME_SIZE;
    if (isa_copy((void *)link, &x[FRAME_POINTER], link_size) != link_size ||
        isa_copy((void *)address, &frame, sizeof frame) != sizeof frame)
        return false;

    x[0] = signal->info.si_signo;
    if (action->flags & SA_SIGINFO) {
        x[1] = address + offsetof(struct frame, info);
        x[2] = address + offsetof(struct frame, context);
    }
    x[FRAME_POINTER] = link;
    x[REGISTER_LINK] = action->flags & HAS_RESTORER ? action->restorer : signal_return;
    x[REGISTER_SP] = address;
    thread->registers.reservation.address = 0;
    thread->pc = action->handler;
    return true;
}

/* Other records are passed over. They come from a handler that began before simprof attached. */
static bool read_vectors(struct arm_vectors *vectors, uint64_t records) {
    struct arm_record *head = &vectors->head;
    for (uint64_t at = 0; at + sizeof *vectors <= ROOM_FOR_RECORDS; at += head->size) {
        if (isa_copy(head, (void *)(records + at), sizeof *head) != sizeof *head || !head->size ||
            head->size % 16)
            return false;
        if (head->magic == ARM_VECTORS_MAGIC)
            return head->size == sizeof *vectors &&
                   isa_copy(vectors, (void *)(records + at), sizeof *vectors) == sizeof *vectors;
    }
    return false;
}

bool isa_leave_handler(struct isa_thread *thread, uint64_t *mask, stack_t *alternate_stack) {
    struct isa_registers *registers = &thread->registers;
    struct native_frame frame;
    const size_t size = offsetof(struct native_frame, vectors);
    uint64_t address = isa_stack_pointer(registers) + offsetof(struct frame, context);
    if (address % 16 || isa_copy(&frame, (void *)address, size) != size ||
        frame.state & PRIVILEGED_STATE || !read_vectors(&frame.vectors, address + size))
        return false;
    arm_load_vectors(&frame.vectors);
    __builtin_memcpy(registers->general, frame.general, sizeof frame.general);
    isa_set_stack_pointer(registers, frame.stack_pointer);
    registers->flags = frame.state & ARM_CONDITION_FLAGS;
    registers->reservation.address = 0;
    thread->pc = frame.pc;
    *mask = frame.mask;
    __builtin_memcpy(alternate_stack, &frame.alternate_stack, sizeof *alternate_stack);
    return true;
}

bool isa_rehearse_signal(struct isa_thread *thread, const struct isa_signal *signal) {
    uint8_t stack[ISA_SIGNAL_STACK_NEED];
    stack_t alternate = {0};
    uint64_t mask;
    struct arm_reservation reservation = thread->registers.reservation;
    bool is_whole = isa_enter_handler(thread, signal, &(struct isa_action){0},
                                      (uintptr_t)stack + sizeof stack, &alternate) &&
                    isa_leave_handler(thread, &mask, &alternate) && mask == signal->mask;
    thread->registers.reservation = reservation; /* or the guest would count a retry */
    return is_whole;
}

/* No instruction raises SIGFPE on most processors. */
void isa_raise_fault(int number) {
    if (number == SIGILL)
        __asm__ volatile("udf #0");
    else if (number == SIGTRAP)
        __asm__ volatile("brk #0");
    else if (number == SIGBUS)
        __asm__ volatile("br %0" : : "r"(arm_restorer + 1));
    else if (number != SIGFPE)
        __asm__ volatile("ldr wzr, [%0]" : : "r"(UINT64_MAX << 12));
}
