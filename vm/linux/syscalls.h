/* The one routine that every system call of the guest's goes through. */
#pragma once

#include "vm/linux/thread.h"

/* Returns false if the call was not made, or must be made again, because of a signal. */
bool syscalls_handle(struct vm_thread *thread);
