/* A test mode: a fast timer whose signal takes the path of a real one but for the handler.
 * It is stopped during the guest's system calls, where the guest could notice it. */
#pragma once

#include "vm/linux/thread.h"

void stress_init(uint32_t period_us);
void stress_start(struct vm_thread *thread);
void stress_stop(struct vm_thread *thread);
/* Takes the guest's state through a signal frame and back. */
void stress_visit_handler(struct vm_thread *thread);
/* Safe in a signal handler. */
bool stress_is_tick(const siginfo_t *info);
