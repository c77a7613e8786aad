/* The AArch64 types that isa/native.h exposes. isa/aarch64/host/stub.S relies on their layout. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* A signal's context ends in a list of records, of which the last is all zero. */
struct arm_record {
    uint32_t magic, size;
};
enum { ARM_VECTORS_MAGIC = 0x46508001, ARM_SYNDROME_MAGIC = 0x45535201 };

struct arm_vectors {
    struct arm_record head;
    uint32_t status, control;
    uint64_t registers[32][2];
};

/* Only rt_sigreturn can load every register and the pc at once. So this is the kernel's ucontext,
 * as far as the end of the shortest list of records. The runtime's handler gets one too. */
struct native_frame {
    uint64_t context_flags;
    /* For the stub, this says that the pc is at an svc that is to make restart_syscall. */
    uint64_t link;
    struct arm_signal_stack {
        uint64_t start;
        int32_t flags;
        uint64_t size;
    } alternate_stack;
    uint64_t mask, unused[16];
    uint64_t fault_address, general[31], stack_pointer, pc, state, padding;
    struct arm_vectors vectors;
    struct arm_record next;
    uint64_t next_contents;
};
_Static_assert(offsetof(struct native_frame, general) == 184, "the kernel's layout");
_Static_assert(offsetof(struct native_frame, vectors) == 464, "the kernel's layout");

struct native_bases {
    uint64_t thread_pointer;
    uint64_t first_argument; /* of a call that has failed with EINTR, which has overwritten it */
};

enum {
    NATIVE_CALL_SIZE = 4,
    ARM_SVC = (int32_t)0xd4000001,
    /* rt_sigreturn ignores an alternate stack with these flags, which are not valid. */
    ARM_KEEP_SIGNAL_STACK = 3,
};
#define ARM_CONDITION_FLAGS UINT64_C(0xf0000000)

static inline uint64_t native_frame_address(uint64_t stack_pointer) {
    /* Go keeps a frame pointer in the word below the stack pointer. */
    enum { SPARED = 16 };
    return (stack_pointer - SPARED - sizeof(struct native_frame)) & -UINT64_C(16);
}

/* Where Go keeps the address of the running goroutine's descriptor. */
static inline uint64_t native_goroutine(const struct native_frame *frame) {
    return frame->general[28];
}
