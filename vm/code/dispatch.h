/* The loop that every guest thread runs in. */
#pragma once

#include "vm/linux/thread.h"

/* Starts at thread->cpu.pc, on the thread's runtime stack. */
_Noreturn void dispatch(struct vm_thread *thread);
