/* Running generated code, and the boundary with the kernel: system calls and signals. This is part
 * of isa.h, which defines the terms. */
#pragma once

#include "isa/emit.h"

/* ---- Running ---- */

/* Runs generated code until it takes an exit. It first discards any instructions that the core has
 * fetched ahead, since the cache may have been flushed and filled again.
 *
 * Of the data that generated code reads, other threads change only these: the guard and
 * `interrupted`, which may be seen late; a table of targets (struct isa_targets); and the source
 * of a checked block, which the guest must order itself. All else is the thread's own, or is
 * written before the code that reads it is published. The collector reads counters and frames
 * without any order, and checks what it finds. */
uint32_t isa_run(struct isa_thread *thread, const struct isa_translation *translation);
/* After an exit, copies the guest's flags into its registers if `flags` says that generated code
 * had saved them elsewhere. */
void isa_recover_flags(struct isa_thread *thread, enum isa_flags flags);

struct isa_signal;
enum isa_emulated { ISA_EMULATED, ISA_FAULTED, ISA_UNSUPPORTED };
/* Carries out the instruction, with thread->pc already past it. */
enum isa_emulated isa_emulate(struct isa_thread *thread, const struct isa_traits *instruction,
                              struct isa_signal *fault);

/* A run of elements that a string instruction went through, from its lowest address. */
struct isa_run_of_accesses {
    uint64_t address, count;
    struct isa_access element;
};
unsigned isa_string_accesses(const struct isa_thread *thread, const struct isa_traits *instruction,
                             struct isa_run_of_accesses runs[ISA_MAX_ACCESSES]);
/* The addresses of the active lanes, for a block that simulates or is traced. */
unsigned isa_gather_accesses(const struct isa_thread *thread, const struct isa_traits *instruction,
                             uint64_t addresses[ISA_MAX_LANES]);

/* ---- System calls ---- */

struct isa_call {
    long number;
    uint64_t arguments[6];
};

#define ISA_NOT_STARTED (-512L) /* ERESTARTSYS, which the kernel never returns */

void isa_read_call(const struct isa_thread *thread, struct isa_call *call);
void isa_finish_call(struct isa_thread *thread, long result);
/* Makes a system call for the guest. Returns ISA_NOT_STARTED instead if a signal is waiting or
 * arrives first, or if the kernel wants the call restarted. */
long isa_guest_call(const struct isa_call *call);
/* Answers the calls that concern this architecture's registers. Returns whether it did. */
bool isa_answer_call(struct isa_thread *thread, const struct isa_call *call, long *result);
/* The kernel emulates calls to a few addresses that hold no readable code. For such an address this
 * returns code to translate in its place, and for any other 0. */
uint64_t isa_kernel_entry_substitute(uint64_t address);
/* Makes a clone call whose child has a new stack, and runs function(argument) in the child. */
long isa_clone(const struct isa_call *call, void (*function)(void *), void *argument);
/* Clears *in_use and makes the exit call, without touching memory in between. */
_Noreturn void isa_exit_thread(volatile uint32_t *in_use, const struct isa_call *call);

/* ---- Signals ---- */

/* The kernel's struct sigaction. */
struct isa_action {
    uint64_t handler, flags, restorer, mask;
};

struct isa_signal {
    siginfo_t info;
    uint64_t mask; /* in force when it arrived, and restored when its handler returns */
    struct isa_fault_details details;
};

/* Returns 0 or a negative errno. */
long isa_install_handler(int number, void (*handler)(int, siginfo_t *, void *), uint64_t flags);

/* These run in the host's signal handler, on its context. */
void isa_context_entered(const void *context); /* the handler must call this first */
const uint8_t *isa_context_pc(const void *context);
uint64_t *isa_context_mask(void *context);
void isa_context_details(const void *context, struct isa_signal *signal);
/* If the signal is a fault in isa_copy, makes that return early, and returns true. */
bool isa_context_abandon_copy(void *context);
/* If isa_guest_call was about to enter the kernel, makes it return ISA_NOT_STARTED. */
void isa_context_abandon_call(void *context);
bool isa_context_after_call(const void *context);
/* Makes generated code that has faulted return from isa_run with ISA_EXIT_FAULT. */
void isa_context_leave_code(struct isa_thread *thread, void *context);

/* Whether the signal is reported after its instruction has retired. */
bool isa_is_trap(const siginfo_t *info);
/* After ISA_EXIT_FAULT, puts back the registers and flags that a probe had borrowed. */
void isa_recover_fault(struct isa_thread *thread, struct isa_mark mark);
/* Makes up the signal that the hardware would raise at this address, for a failed fetch, an invalid
 * instruction or a single step. */
void isa_describe_fault(struct isa_signal *signal, int number, int code, uint64_t address);

/* Only if ISA_RETURNS_THROUGH_VDSO. Finds where a handler returns if its action has no restorer. */
void isa_find_signal_return(uint64_t vdso_start, uint64_t vdso_end);
/* Builds the kernel's frame below stack_top and enters the handler. False if it does not fit. */
bool isa_enter_handler(struct isa_thread *thread, const struct isa_signal *signal,
                       const struct isa_action *action, uint64_t stack_top,
                       const stack_t *alternate_stack);
/* Undoes that, from the frame as the handler left it. False if it is unreadable. */
bool isa_leave_handler(struct isa_thread *thread, uint64_t *mask, stack_t *alternate_stack);
/* Whether the guest's code is safe on the real processor, after what it was told of its own. */
bool isa_suits_host(void);
/* With signals blocked. Continues the guest's own code, untranslated and for good. */
_Noreturn void isa_go_native(struct isa_thread *thread, uint64_t mask,
                             const stack_t *alternate_stack);
/* Runs an instruction that raises this signal, which must be one of those that faults raise. */
void isa_raise_fault(int number);
/* For testing: enters a handler and leaves it again, on a stack of its own. */
bool isa_rehearse_signal(struct isa_thread *thread, const struct isa_signal *signal);
