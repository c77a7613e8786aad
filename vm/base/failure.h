/* Tells the user about the instruction at which a process stops. vm_fail is declared in tool.h. */
#pragma once

#include "vm/linux/thread.h"

/* For a process that dies of SIGILL, which may be the decoder's doing. */
void failure_explain_illegal(struct vm_thread *thread);
