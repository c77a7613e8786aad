/* What single-stepping needs to know about the architecture. Threads are stopped under ptrace.
 * Instructions are classified here and not by the translator's decoder, so that the stepper is an
 * independent check on that. */
#pragma once

#include "isa/identity.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum step_trait {
    STEP_BRANCH = 1 << 0, /* of any kind, calls and returns included */
    STEP_CONDITIONAL = 1 << 1,
    STEP_INDIRECT = 1 << 2, /* a jump or call; never a return */
    STEP_REPEATS = 1 << 3,  /* traps after each element, but is one instruction */
    STEP_SYSCALL = 1 << 4,
    STEP_SHOWS_CPU = 1 << 5, /* tells the program what the CPU is and has */
    STEP_TRAPS = 1 << 6,     /* raises a SIGTRAP that looks like the end of a step */
    STEP_EXCLUSIVE = 1 << 7, /* begins or ends an atomic sequence, which a step would break */
};

/* Where a thread stands. */
struct step_position {
    uint64_t address, next_address; /* of the instruction to come, and of the one after it */
    unsigned traits;                /* of that instruction; 0 if it can't be read or decoded */
    long syscall;                   /* the number that it would ask for */
    bool in_interrupted_syscall;    /* which the kernel may yet restart: the rest means nothing */
};

/* Each returns false if the thread is gone or the host can't do it. */
bool step_locate(pid_t thread, struct step_position *position);

/* Carries out a STEP_SHOWS_CPU instruction as the simulator would. */
bool step_show_simulated_cpu(pid_t thread, const struct step_position *position,
                             const struct isa_identity *identity);
/* Does the same for the auxiliary vector of a program that is about to start. */
bool step_show_simulated_start(pid_t thread, const struct isa_identity *identity);
/* What a thread's last exclusive load saw. It is all zero if there is none. */
struct step_reservation {
    uint64_t address, size;
    uint8_t bytes[16];
};
/* Carries out a STEP_EXCLUSIVE instruction. A store succeeds if the memory is as it was reserved,
 * so no other thread may be running. */
bool step_run_exclusive(pid_t thread, struct step_reservation *reservation);
/* Names the host's features that the simulator hides even from --cpu=host. NULL past the last. */
const char *step_hidden_feature(unsigned index);
/* Passes over a system call, which fails with a positive errno. */
bool step_refuse_syscall(pid_t thread, const struct step_position *position, int error);

/* Most system calls go on after the tracer has interrupted them, but some fail with EINTR. This has
 * those go on too, unless a signal's handler is about to run. */
bool step_retry_interrupted_syscall(pid_t thread);

/* For a thread at a function's first instruction. */
bool step_return_address(pid_t thread, uint64_t *address);

/* A hardware breakpoint of this thread's own. It raises SIGTRAP with TRAP_HWBKPT. */
bool step_set_breakpoint(pid_t thread, uint64_t address);
bool step_clear_breakpoint(pid_t thread);
