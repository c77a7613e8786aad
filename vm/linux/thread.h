/* A guest thread. Its memory is one reservation:
 *
 *     runtime stack | signal stack | probe stack | struct vm_thread | the tool's | the tool's bank
 *
 * so that generated code reaches all of it from one base. */
#pragma once

#include "vm/attach/state.h"
#include "vm/base/lock.h"
#include "vm/base/system.h"
#include "vm/launch.h"
#include "vm/repeatable/thread_turn.h"

enum { SIGNAL_LIMIT = 65, VM_TOOL_OFFSET = 0x3c0000, VM_BANK_SIZE = 1 << 30 };

struct signal_table {
    struct lock lock;
    struct isa_action actions[SIGNAL_LIMIT];
};

struct vm_thread {
    struct isa_thread cpu;
    int tid, creator_tid;
    volatile uint32_t in_use;
    volatile uint32_t outside;              /* holds no pointer into the code cache */
    uint32_t generation;                    /* of the code cache, when it last looked */
    bool owns_process;                      /* false if it only shares the memory, as after vfork */
    const struct vm_thread *waiting_parent; /* after vfork, and otherwise NULL */
    bool clears_handlers;
    bool is_debugged; /* it has asked its parent to trace it */
    bool shares_descriptors, is_in_helper, has_lifted_open_files; /* see descriptors.c */
    uint64_t open_files;                                          /* the limit that was lifted */
    uint32_t attachments_seen;                                    /* see tool_attachment_count */
    struct launch_limit *limits;
    struct vm_thread *next;

    struct signal_table *signals;
    struct isa_signal pending; /* while cpu.interrupted */
    struct isa_signal fault;
    const uint8_t *fault_pc;
    uint64_t waiting_mask; /* of the sigsuspend or ppoll that the pending signal ended */
    bool has_waiting_mask;
    volatile uint64_t mask_borrowed, mask_returned; /* see is_mask_borrowed */
    siginfo_t held[2];                              /* a SIGSEGV and a SIGBUS sent meanwhile */
    volatile bool catches_faults;                   /* those two are known to be unblocked */
    uint8_t steps_before_signal, repeated_signals;  /* see signals_put_off */
    uint64_t interrupted_at[31];
    stack_t alternate_stack;
    uint64_t initial_mask;
    int stress_timer;
    struct timespec stress_left;
    struct thread_turn turn;

    struct thread_attach attach;

    void *exec_arguments; /* kept here, as a vfork child that execs cannot free them */
    size_t exec_arguments_size;
    struct signal_table own_signals;
    struct launch_limit own_limits[LAUNCH_LIMITS];
    uint64_t mask_outside_lock; /* see vm_lock */
    uint32_t serial;            /* new each time this memory is used, and never 0 */
    int owner_pid;              /* of the process whose memory it shares, if that is its parent */
    bool is_known;              /* tid and has_own_pids are set */
    bool has_started, is_retired, is_dead;
    bool has_own_pids; /* it is in another PID namespace than the memory's owner */
};

_Static_assert(sizeof(struct vm_thread) <= VM_TOOL_OFFSET, "the tool's part follows");

static inline struct vm_thread *vm_current_thread(void) {
    return (struct vm_thread *)isa_current_thread();
}

static inline void *vm_thread_bank(struct vm_thread *thread) {
    return (char *)thread + ISA_BANK_OFFSET;
}

/* Every thread's memory, in use or not. Changed under the vm's lock. */
extern struct vm_thread *vm_threads;
/* Whether another process has shared this memory without our waiting for it; see
 * thread_has_vanished. */
extern bool thread_may_vanish;

/* With the vm's lock. Returns NULL without memory. */
struct vm_thread *thread_allocate(void);
void *thread_stack_top(struct vm_thread *thread);
size_t thread_stack_size(void);
/* Run by the thread itself, with signals blocked. */
long thread_install(struct vm_thread *thread);
/* Before that, vm_current_thread would fault. */
extern bool thread_any_is_installed;
/* It will run no more generated code. Its memory is reused once in_use is cleared. */
void thread_retire(struct vm_thread *thread);
/* For a child that shared our memory, and has ended or made an exec. */
void thread_reap(struct vm_thread *thread);
/* Whether a thread of another process that shares this memory has died without saying so. */
bool thread_has_vanished(const struct vm_thread *thread);
bool thread_serial_lives(uint32_t serial);
/* With the vm's lock. */
bool thread_is_alone(void);
void thread_add_memory(uint64_t sizes[LAUNCH_LIMITS]);
bool thread_memory_overlaps(uint64_t start, uint64_t end);
/* In a forked child. */
void thread_drop_others(struct vm_thread *survivor);
