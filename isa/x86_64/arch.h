/* The x86-64 types and small functions that isa.h exposes. */
#pragma once

#include "isa/hash.h"

#include <elf.h>
#include <signal.h>
#include <stdint.h>

enum {
    ISA_ELF_MACHINE = EM_X86_64,
    ISA_SMALLEST_PAGE = 4096,
    ISA_LARGEST_PAGE = 4096,
    ISA_RED_ZONE = 128,
    ISA_MIN_SIGNAL_STACK = 2048,
    ISA_CLONE_CHILD_ID_ARGUMENT = 3,
    ISA_CLONE_TLS_ARGUMENT = 4,
    ISA_SIGNAL_STACK_NEED = 4096,
    ISA_BREAKPOINT_SIZE = 1,
    ISA_REQUEST_SIZE = 19, /* see isa/client_request.h */
    ISA_INSTRUCTION_ALIGNMENT = 1,
    ISA_ILLEGAL_CODE = ILL_ILLOPN,
    ISA_CONTROL_BLOCK_IS_BELOW = 0,
    ISA_CALL_PUSH = 8,
    ISA_RETURNS_THROUGH_VDSO = 0,
    ISA_CODE_AREA_SIZE = 1 << 28,
    ISA_FETCH_IS_COHERENT = 1,
    ISA_HAS_VENEERS = 0,
};

#define ISA_HAS_TREES 1
#define ISA_HAS_SNAPSHOTS 1

/* The kinds of ELF relocation that the runtime and its decoder library may have. */
enum {
    ISA_RELOCATE_NOTHING = R_X86_64_NONE,
    ISA_RELOCATE_BASE = R_X86_64_RELATIVE,
    ISA_RELOCATE_SYMBOL = R_X86_64_64,
    ISA_RELOCATE_GOT = R_X86_64_GLOB_DAT,
    ISA_RELOCATE_PLT = R_X86_64_JUMP_SLOT,
};

#define ISA_ADDRESS_LIMIT UINT64_C(0x7ffffffff000)

enum x86_register {
    X86_RAX,
    X86_RCX,
    X86_RDX,
    X86_RBX,
    X86_RSP,
    X86_RBP,
    X86_RSI,
    X86_RDI,
    X86_R8,
    X86_R9,
    X86_R10,
    X86_R11,
    X86_R12,
    X86_R13,
    X86_R14,
    X86_R15,
    X86_NO_REGISTER,
    X86_RIP,
};

/* How generated code reaches its thread. Code with many probes takes r8 from the guest and points
 * it into the thread. That takes half the bytes of going through gs, and some cores then forward a
 * store to a load much sooner. The code of a gap goes through gs, and keeps the second word of the
 * totals in r8. Its blocks are so short that each would wait for the last one's sum in memory. */
enum x86_convention { X86_THROUGH_GS, X86_THROUGH_R8, X86_CYCLES_IN_R8 };

/* offsets.h has these offsets for the assembly files. */
struct isa_anchor {
    /* The guest's rsp, while the real one is on the probe stack. It comes first, just above that
     * stack, so that a pop reloads it. */
    uint64_t guest_sp;
    struct isa_thread *self;
    /* Whether the guest may have set a flag that C code needs clear. This saves asking with pushf,
     * which is slow. */
    uint8_t rare_flags;
    uint8_t convention; /* of the code that runs */
    const void **top_landing;
    void *base; /* the value that r8 has under X86_THROUGH_R8 */
};

struct isa_registers {
    uint64_t general[16]; /* the stolen ones live here even in generated code */
    uint64_t flags;
    uint64_t saved_flags; /* the arithmetic ones, as lahf and seto leave them in ax */
    uint64_t fs_base, gs_base;
    uint64_t runtime_sp, entry;
    uint64_t field_guards;
    uint64_t scratch_at_fault, totals_at_fault[2];
    uint64_t string_start[3]; /* rcx, rsi and rdi before a rep instruction */
    uint64_t gather_base;
    uint8_t gather_indices[64], gather_mask[32];
};

/* Room for the ring of landings that ISA_FRAMES_NONE keeps. The ring is the upper half of an
 * aligned range, so that setting one bit of the pointer wraps it. The word just above it holds the
 * landing for a return that finds the ring empty. */
enum { X86_RING_SIZE = 1 << 18 };
struct isa_landings {
    uint8_t room[4 * X86_RING_SIZE + sizeof(void *)];
};

struct isa_fault_details {
    uint64_t error, trap, address;
};

static inline struct isa_thread *isa_current_thread(void) {
    struct isa_thread *thread;
    __asm__("mov %%gs:8, %0" : "=r"(thread));
    return thread;
}

static inline uint64_t isa_stack_pointer(const struct isa_registers *registers) {
    return registers->general[X86_RSP];
}

static inline uint64_t isa_thread_pointer(const struct isa_registers *registers) {
    return registers->fs_base;
}

/* A hash of the general registers. The flags are left out, as dead ones are not kept. */
static inline uint64_t isa_hash_registers(const struct isa_registers *registers) {
    uint64_t hash = 0;
    for (unsigned i = X86_RAX; i <= X86_R15; i++)
        hash = (hash ^ hash >> 32 ^ registers->general[i]) * GOLDEN_RATIO_64;
    return hash;
}

/* It may hold anything in a function that keeps no frame pointer. */
static inline uint64_t isa_frame_pointer(const struct isa_registers *registers) {
    return registers->general[X86_RBP];
}

/* Where Go, from 1.17 on, keeps the address of the running goroutine's descriptor. */
static inline uint64_t isa_goroutine(const struct isa_registers *registers) {
    return registers->general[X86_R14];
}

static inline void isa_set_stack_pointer(struct isa_registers *registers, uint64_t value) {
    registers->general[X86_RSP] = value;
}

/* Whether the address is canonical. The processor refuses any other without a page fault. */
static inline int isa_is_canonical(uint64_t address) {
    return (address + (UINT64_C(1) << 47)) >> 48 == 0;
}

/* Whether this is the instruction that debuggers and uprobes write. */
static inline int isa_is_breakpoint(const uint8_t *bytes) {
    return *bytes == 0xcc;
}

/* There is none: a call pushes its return address. */
static inline uint64_t isa_link_register(const struct isa_registers *registers) {
    (void)registers;
    return 0;
}

/* An argument of the function that is about to be entered; the first six only. */
static inline uint64_t isa_argument(const struct isa_registers *registers, unsigned index) {
    static const uint8_t order[] = {X86_RDI, X86_RSI, X86_RDX, X86_RCX, X86_R8, X86_R9};
    return registers->general[order[index]];
}

/* Reads the processor's counter of real time, which runs at a constant rate. */
static inline uint64_t isa_read_counter(void) {
    return __builtin_ia32_rdtsc();
}

/* A system call of the runtime's own. Returns the result or a negative errno. */
static inline long isa_syscall(long number, long a, long b, long c, long d, long e, long f) {
    register long r10 __asm__("r10") = d;
    register long r8 __asm__("r8") = e;
    register long r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}
