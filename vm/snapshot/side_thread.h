/* Runs a function of the runtime on another CPU, before the guest has started. */
#pragma once

#include "vm/base/system.h"

/* Calls the function here and, if there is a second CPU and the kernel grants a thread, there too.
 * The calls must share the work out between them. The other one has a small stack and no vm_thread,
 * and has left the process when this returns. */
void side_thread_share(void (*work)(void *context, bool is_side), void *context);
