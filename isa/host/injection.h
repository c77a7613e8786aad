/* Reads and sets the registers of a thread that ptrace has stopped, to send it through the stub of
 * isa/native.h. Each function that sets them does so in one step, and returns 0 or a negative
 * errno. The thread's frame must be on its stack by then. */
#pragma once

#include "isa/host/unwinding.h"
#include "isa/native.h"

#include <stddef.h>
#include <sys/types.h>

/* Its size is a whole number of words. */
const void *injection_stub(size_t *size);
struct native_exits injection_exits(uint64_t stub);

/* What /proc/PID/syscall said just before the thread was stopped. It is read only if
 * INJECTION_NEEDS_SIGHTING, where a stop hides the call from ptrace. */
struct injection_sighting {
    bool is_in_call;
    long number;
    uint64_t arguments[6], stack_pointer, pc;
};
extern const bool INJECTION_NEEDS_SIGHTING;

/* Fills in all but the mask, as the kernel would resume the thread. Fails with -ENOEXEC if that
 * runs 32-bit code, and with -EBUSY if it is using registers that the stub would lose. */
int injection_read(pid_t tid, const struct injection_sighting *seen, struct native_thread *thread);

/* Has the thread reserve the arena, check it with madvise, and make its first part usable. */
enum injection_step { INJECTION_MAPS, INJECTION_CHECKS, INJECTION_PROTECTS, INJECTION_STEPS };
int injection_map_arena(pid_t tid, const struct native_thread *thread, uint64_t stub,
                        uint64_t arena, uint64_t size, uint64_t used_size);
/* Has it start the runtime, which is given the plan. */
int injection_start_runtime(pid_t tid, const struct native_thread *thread, uint64_t entry,
                            uint64_t plan);

struct injection_gate {
    uint64_t address;
    uint32_t open_value;
    uint64_t function;
};
/* If the gate is open by the time that the thread runs, it calls the function with the argument,
 * on the stack that the argument's first word names. Otherwise it goes on as before. */
int injection_send_to_gate(pid_t tid, const struct native_thread *thread, uint64_t stub,
                           struct injection_gate gate, uint64_t argument);

/* Sets the registers that unwinding starts from, and returns a bit for each. */
uint64_t injection_unwind_registers(const struct native_frame *frame,
                                    uint64_t registers[UNWIND_MAX_REGISTERS]);
/* If a handler returns to these bytes, and they have no unwind table, gives how far above the stack
 * pointer the interrupted registers lie, as a frame. Otherwise it returns 0. */
size_t injection_signal_frame_offset(const uint8_t code[8]);
extern const unsigned INJECTION_FRAME_POINTER; /* by DWARF's number */

/* What a seccomp filter is told that the architecture is. */
extern const uint32_t INJECTION_AUDIT_ARCH;
/* The system calls that only this architecture's part of the runtime makes. One without a name
 * ends the list. */
struct injection_call {
    int number;
    const char *name;
};
extern const struct injection_call INJECTION_OWN_CALLS[];
/* Returns why the translator cannot take a thread with this /proc/PID/status, or NULL. */
const char *injection_obstacle(const char *status);
