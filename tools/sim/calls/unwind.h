/* Follows the transfers of control that may leave several calls at once, or the whole stack. */
#pragma once

#include "tools/sim/sim.h"

/* A return that generated code could not match, or a jump that has loaded the stack pointer. `to`
 * is NULL where there is no code. */
void unwind_follow(struct sim_thread *self, const struct vm_transfer *transfer,
                   const struct vm_block *to);

/* Whether a call has loaded the stack pointer, and is not yet known to come back. */
bool unwind_may_leave_stack(const struct vm_transfer *transfer);
/* Follows such a call, once its frame has been pushed. */
void unwind_after_call(struct sim_thread *self, const struct vm_transfer *transfer);

/* Pushes the first frame of a stack, for the function that is about to start. */
void unwind_start_stack(struct sim_thread *self, const struct vm_block *to);

/* The module is 0 if the address is in none. This takes no lock. */
struct vm_place unwind_place_of(uint64_t address);
/* Where the function that is about to start will return to. */
struct vm_place unwind_return_address(const struct sim_thread *self);
