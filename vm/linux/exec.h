/* Follows an exec: the runtime execs itself, and is told out of band what to load. */
#pragma once

#include "vm/linux/thread.h"
#include "vm/load/program.h"

/* For execve and execveat. Returns only on failure, with everything as it was. */
long exec_program(struct vm_thread *thread, struct isa_call *call);

/* Execs a runtime for a program that has been resolved from this path. Closes program->fd. */
long exec_resolved(struct vm_thread *thread, const struct program *program, const char *path,
                   uint64_t arguments, uint64_t environment);
/* Leaves the program to the kernel, and tells the user if there is a reason to. */
long exec_natively(struct vm_thread *thread, const struct isa_call *call, const char *path,
                   const char *reason);
