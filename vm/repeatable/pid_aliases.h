/* --repeatable: the guest knows the processes of its run by numbers that are the same in every run.
 *
 * Aliases lie above all real pids. So a real pid stays valid wherever the guest finds one, and an
 * alias that escapes translation names no process, never a wrong one. Threads keep their real ids,
 * and so does the copy that libc puts into futexes. All of these may be called when aliases are
 * off. */
#pragma once

#include "vm/repeatable/turns.h"

void pid_aliases_start(struct run_state *shared);
bool pid_aliases_are_on(void);

/* Each returns any other number as it is. A negative one stands for a process group. */
int32_t pid_to_alias(int32_t pid);
int32_t pid_from_alias(int32_t alias);

/* Translates the arguments that are pids themselves, before the tool sees the call. */
void pid_aliases_in_arguments(struct isa_call *call);
/* Wraps turns_call, and translates the rest: structures and results. */
long pid_aliases_call(struct vm_thread *thread, struct isa_call *call);
void pid_aliases_in_signal(siginfo_t *info);
