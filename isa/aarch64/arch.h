/* The AArch64 types and small functions that isa.h exposes. */
#pragma once

#include "isa/hash.h"

#include <elf.h>
#include <signal.h>
#include <stdint.h>

enum {
    ISA_ELF_MACHINE = EM_AARCH64,
    ISA_SMALLEST_PAGE = 4096,
    ISA_LARGEST_PAGE = 65536,
    ISA_RED_ZONE = 0,
    ISA_MIN_SIGNAL_STACK = 5120,
    ISA_CLONE_CHILD_ID_ARGUMENT = 4,
    ISA_CLONE_TLS_ARGUMENT = 3,
    ISA_SIGNAL_STACK_NEED = 5120,
    ISA_BREAKPOINT_SIZE = 4,
    ISA_REQUEST_SIZE = 20, /* see isa/client_request.h */
    ISA_INSTRUCTION_ALIGNMENT = 4,
    ISA_ILLEGAL_CODE = ILL_ILLOPC,
    ISA_CONTROL_BLOCK_IS_BELOW = 1,
    ISA_CALL_PUSH = 0,
    ISA_RETURNS_THROUGH_VDSO = 1,
    ISA_CODE_AREA_SIZE = 58 << 20, /* so that the cold code starts within 64 MiB of the hot */
    ISA_FETCH_IS_COHERENT = 0,
    ISA_HAS_VENEERS = 1,
};

/* The kinds of ELF relocation that the runtime may have. */
enum {
    ISA_RELOCATE_NOTHING = R_AARCH64_NONE,
    ISA_RELOCATE_BASE = R_AARCH64_RELATIVE,
    ISA_RELOCATE_SYMBOL = R_AARCH64_ABS64,
    ISA_RELOCATE_GOT = R_AARCH64_GLOB_DAT,
    ISA_RELOCATE_PLT = R_AARCH64_JUMP_SLOT,
};

#define ISA_ADDRESS_LIMIT UINT64_C(0x1000000000000)

/* Generated code steals x14 to x18, which compilers use least. The runtime's C is compiled to leave
 * x18 alone, so that one points into the thread at all times. */
enum {
    ARM_TOTALS = 14, /* the first word of the running totals */
    ARM_BANK = 15,
    ARM_SCRATCH = 16, /* and the next. It carries the target of an indirect branch. */
    ARM_BASE = 18,
    ARM_FIRST_STOLEN = ARM_TOTALS,
    ARM_LAST_STOLEN = ARM_BASE,
};

/* How far x18 is from the start of struct isa_thread. A load reaches 32 KiB up from it, which
 * covers the fields that are used most, and it is a multiple of 16 KiB above the L1 filter. */
enum { ARM_THREAD_BASE = 0x2a4000 };

/* x18 is all the anchor that a thread needs. */
struct isa_anchor {};

/* What the last load-exclusive read. The store-exclusive becomes a compare-and-swap with it. */
struct arm_reservation {
    uint64_t address; /* 0 if there is no reservation */
    uint8_t bytes[16];
};

/* The vector registers and their control and status registers are not here. They stay in the
 * processor, because the runtime never uses them. */
struct isa_registers {
    /* x0 to x30, and then sp. The stolen ones live here even in generated code. */
    uint64_t general[32];
    uint64_t flags;          /* as mrs reads them from NZCV */
    uint64_t thread_pointer; /* isa_run puts it in TPIDR_EL0 */
    struct arm_reservation reservation;
    uint64_t waits_at; /* the svc at which the thread last had to go on with an interrupted call */

    /* Generated code's own, which a new thread must not inherit. */
    struct arm_workspace {
        uint64_t runtime_sp;
        uint64_t link;        /* the guest's x30, while a probe calls a slow path */
        uint64_t borrowed[8]; /* the guest's x0 to x7, while they stand in for stolen registers */
        const void **top_landing;
    } workspace;
};

/* Room for the ring of landings that ISA_FRAMES_NONE keeps. The ring is the upper half of an
 * aligned range, so that setting one bit of the pointer wraps it. The word just above it holds the
 * landing for a return that finds the ring empty. */
enum { ARM_RING_SIZE = 1 << 18 };
struct isa_landings {
    uint8_t room[4 * ARM_RING_SIZE + sizeof(void *)];
};

struct isa_fault_details {
    uint64_t address, syndrome; /* the signal frame's fault_address, and its ESR or 0 */
};

static inline struct isa_thread *isa_current_thread(void) {
    char *base;
    __asm__ volatile("mov %0, x18" : "=r"(base));
    return (struct isa_thread *)(base - ARM_THREAD_BASE);
}

static inline uint64_t isa_stack_pointer(const struct isa_registers *registers) {
    return registers->general[31];
}

static inline uint64_t isa_thread_pointer(const struct isa_registers *registers) {
    return registers->thread_pointer;
}

/* A hash of the general registers. */
static inline uint64_t isa_hash_registers(const struct isa_registers *registers) {
    uint64_t hash = 0;
    for (unsigned i = 0; i < 32; i++)
        hash = (hash ^ hash >> 32 ^ registers->general[i]) * GOLDEN_RATIO_64;
    return hash;
}

/* It may hold anything in a function that keeps no frame pointer. */
static inline uint64_t isa_frame_pointer(const struct isa_registers *registers) {
    return registers->general[29];
}

/* Where Go keeps the address of the running goroutine's descriptor. */
static inline uint64_t isa_goroutine(const struct isa_registers *registers) {
    return registers->general[28];
}

static inline void isa_set_stack_pointer(struct isa_registers *registers, uint64_t value) {
    registers->general[31] = value;
}

/* Every address that is not mapped gives a page fault. */
static inline int isa_is_canonical(uint64_t address) {
    (void)address;
    return 1;
}

/* Whether this is brk, the instruction that debuggers and uprobes write. */
static inline int isa_is_breakpoint(const uint8_t *bytes) {
    return bytes[3] == 0xd4 && (bytes[2] & 0xe0) == 0x20 && (bytes[0] & 0x1f) == 0;
}

/* It is given without any signature. The hint is xpaclri, which older cores ignore. */
static inline uint64_t isa_link_register(const struct isa_registers *registers) {
    register uint64_t link __asm__("x30") = registers->general[30];
    __asm__("hint #7" : "+r"(link));
    return link;
}

/* An argument of the function that is about to be entered; the first eight only. */
static inline uint64_t isa_argument(const struct isa_registers *registers, unsigned index) {
    return registers->general[index];
}

/* Reads the processor's counter of real time, which runs at a constant rate. */
static inline uint64_t isa_read_counter(void) {
    uint64_t value;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(value));
    return value;
}

/* A system call of the runtime's own. Returns the result or a negative errno. */
static inline long isa_syscall(long number, long a, long b, long c, long d, long e, long f) {
    register long x8 __asm__("x8") = number;
    register long x0 __asm__("x0") = a;
    register long x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d;
    register long x4 __asm__("x4") = e;
    register long x5 __asm__("x5") = f;
    __asm__ volatile("svc #0"
                     : "+r"(x0), "+r"(x8) /* the kernel may put restart_syscall there */
                     : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
}
