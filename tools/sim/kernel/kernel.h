/* Measures what the kernel does for the guest: system calls, page faults and waiting.
 *
 * These happen for real, so they are timed and not modelled. The work is in telling the guest's
 * share from simprof's own. docs/internals/time.md explains how, and reports/record/record_kernel.h
 * says how the results are recorded.
 *
 * Unless noted, these functions run in the dispatcher. */
#pragma once

#include "tools/sim/sim.h"

static inline bool times_calls(void) {
    return sim.kernel_timing != KERNEL_UNTIMED;
}

/* Whether faults are measured too, and waits are turned into native ones. */
static inline bool estimates_time(void) {
    return sim.kernel_timing == KERNEL_ESTIMATED;
}

/* Call this only while times_calls(), as the guest may have forbidden reading the counter. */
static inline uint64_t kernel_now(void) {
    return run_clock_ns(&sim.settings->clock, isa_read_counter());
}

/* The counters of two cores may be a little apart, so a later reading can be the lower. */
static inline uint64_t minus_or_zero(uint64_t from, uint64_t amount) {
    return from > amount ? from - amount : 0;
}

/* charges.c. These may also run on the probe stack. */

/* Returns the index of the arc that holds an instruction's own costs for an entry to the kernel. */
uint32_t kernel_arc(struct vm_place place, unsigned entry);
/* The place that pays for an instruction, which in CPython's own code is a Python line. */
struct vm_place kernel_payer(const struct sim_thread *self, struct vm_place instruction);
/* Charges the arc, and each open call that call_stack_age has seen. */
void kernel_charge(struct sim_thread *self, uint32_t arc, struct kernel_costs costs);

/* usage.c. These may also run on the probe stack. */

struct usage_change {
    uint64_t faults;
    bool slept, was_preempted;
};
/* Returns what has happened since the last reading. */
struct usage_change usage_read(struct sim_thread *self);
uint64_t usage_read_cpu(struct sim_thread *self);
/* Whether so much may have happened since the last reading that it can be no baseline. */
bool usage_is_stale(const struct sim_thread *self, uint64_t now);

/* calls.c */

/* Every call is counted and ended. Those that the tool does not answer itself are also begun. */
void calls_count(struct sim_thread *self, const struct isa_call *call);
void calls_begin(struct sim_thread *self, const struct isa_call *call);
void calls_end(struct sim_thread *self, const struct isa_call *call, long result);

/* tasks.c */

void tasks_process_attached(void);
/* The first runs in the creator, and the second in the new thread or forked child. */
void tasks_thread_created(struct sim_thread *self);
void tasks_thread_started(struct sim_thread *self);
void tasks_thread_ended(struct sim_thread *self);
void tasks_after_fork(struct sim_thread *self);
void tasks_before_exec(struct sim_thread *self, struct carried_time *carried);
void tasks_process_exiting(struct sim_thread *self);
/* The native cost of a fork, given what it cost with the runtime's memory to copy as well. */
uint64_t tasks_fork_cost(uint64_t measured_ns);
