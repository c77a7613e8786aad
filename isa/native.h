/* How a thread that runs natively is handed to the runtime, and handed back. Both programs include
 * this; docs/internals/attach.md tells the whole story.
 *
 * The stub is a little constant code that simprof writes into the padding of a mapping that the
 * process already has. The frame holds a thread's registers and signal mask, and lies on its own
 * stack, below the red zone. Every way through the stub ends by loading the frame, so a thread can
 * always get back to its program, even once all of the runtime is unmapped. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#if defined __x86_64__
#include "isa/x86_64/native.h"
#elif defined __aarch64__
#include "isa/aarch64/native.h"
#endif

/* What a stop or a signal has done to the system call that a thread was waiting in. */
enum native_wait {
    NATIVE_NOT_WAITING,
    /* In these two, the thread is set to make the call again. */
    NATIVE_RESTARTS,         /* a handler without SA_RESTART would have made it fail with EINTR */
    NATIVE_RESTARTS_UNHEARD, /* any handler would have */
    NATIVE_INTERRUPTED,      /* it has failed with EINTR */
};

struct native_thread {
    struct native_frame frame;
    struct native_bases bases;
    uint32_t wait;       /* enum native_wait */
    int32_t call_number; /* of that call */
};

/* The stub's entries that the runtime uses. */
struct native_exits {
    uint64_t to_program, to_kernel;
};

/* Go's stacks are small and lie side by side, and only their descriptors say where they end. Takes
 * the two words that native_goroutine points to, which in any other program may be anything. */
static inline bool native_frame_fits(uint64_t stack_pointer, const uint64_t bounds[2]) {
    enum { SMALLEST_STACK = 2048, LARGEST_STACK = 1 << 30 };
    uint64_t size = bounds[1] - bounds[0];
    bool is_go_stack = stack_pointer - bounds[0] < size && size >= SMALLEST_STACK &&
                       size <= LARGEST_STACK && !(size & (size - 1));
    return !is_go_stack || native_frame_address(stack_pointer) >= bounds[0];
}

/* ---- The rest are the runtime's. ---- */

struct isa_thread;
struct isa_call;
struct isa_instruction;

void isa_take_registers(struct isa_thread *thread, const struct native_thread *native);
struct native_frame isa_native_frame(const struct isa_thread *thread, uint64_t mask);
/* Undoes isa_thread_install. */
void isa_thread_uninstall(const struct isa_thread *thread);

/* Enters the stub, which lowers *users, unmaps the range if that was the last, and loads the frame.
 */
_Noreturn void isa_exit_to_program(const struct native_exits *exits, uint64_t frame,
                                   volatile uint32_t *users, uint64_t start, uint64_t size);
/* Like isa_exit_thread, but the runtime may be unmapped as soon as *in_use is cleared. */
_Noreturn void isa_exit_to_kernel(const struct native_exits *exits, volatile uint32_t *in_use,
                                  const struct isa_call *call);

/* Puts back the register that a call has overwritten with EINTR, so that it can be made again. */
void isa_restore_call(struct isa_thread *thread, const struct native_thread *native);
void isa_set_call_number(struct isa_thread *thread, long number);
/* The address of static data that the instruction may load as a constant, or 0. */
uint64_t isa_constant_address(const struct isa_instruction *instruction);
/* Whether isa_answer_call would refuse a call that the kernel may grant. */
bool isa_refuses_call(const struct isa_call *call);

/* These run in the host's signal handler. The first says what the signal did to isa_guest_call. */
enum native_wait isa_context_wait(const void *context);
/* Returns from the handler without rt_sigreturn, which would make the kernel forget how much is
 * left of an interrupted call's timeout. */
_Noreturn void isa_context_resume(const struct native_exits *exits, void *context);
