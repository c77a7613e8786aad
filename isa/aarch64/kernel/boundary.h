/* What boundary.S defines for the other files of this folder. */
#pragma once

#include "isa/isa.h"
#include "isa/native.h"

extern const uint8_t arm_restorer[], arm_call_test[], arm_call_done[], arm_call_abandoned[],
    arm_copy_words[], arm_copy_bytes[], arm_copy_done[];

long arm_guest_call(const struct isa_call *call, const volatile uint32_t *interrupted);

/* The compiler is not told that these touch the vector registers, which are the guest's. */
void arm_save_vectors(struct arm_vectors *vectors);
void arm_load_vectors(const struct arm_vectors *vectors);

/* Sets the mask and the general registers as they are in the context, except for x17. */
_Noreturn void arm_resume_through_x17(const struct native_frame *context);

/* This one is in signal_frame.c. It gives the guest's state as rt_sigreturn takes it. */
struct native_frame arm_context_of(const struct isa_thread *thread, uint64_t mask);
