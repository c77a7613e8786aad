/* Reads the kernel's figures for the calling thread. Each reading is a system call, so callers take
 * one only when the clock shows that something slow has happened. */
#include "tools/sim/kernel/kernel.h"
#include "vm/linux/timeouts.h"

#include <sys/resource.h>

#define BASELINE_LIFE (20 * MICROSECOND)

struct usage_change usage_read(struct sim_thread *self) {
    struct usage *usage = &self->kernel.usage;
    struct rusage now = {0};
    SYSCALL(getrusage, RUSAGE_THREAD, &now);
    uint64_t faults = now.ru_minflt + now.ru_majflt;
    struct usage_change change = {.faults = minus_or_zero(faults, usage->faults),
                                  .slept = (uint64_t)now.ru_nvcsw != usage->sleeps,
                                  .was_preempted = (uint64_t)now.ru_nivcsw != usage->preemptions};
    usage->faults = faults;
    usage->sleeps = now.ru_nvcsw;
    usage->preemptions = now.ru_nivcsw;
    usage->translations = sim.translations;
    usage->read_at = kernel_now();
    if (change.slept || change.was_preempted)
        usage->cpu_read_at = 0;
    return change;
}

uint64_t usage_read_cpu(struct sim_thread *self) {
    struct usage *usage = &self->kernel.usage;
    usage->cpu_ns = real_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    usage->cpu_read_at = kernel_now();
    return usage->cpu_ns;
}

bool usage_is_stale(const struct sim_thread *self, uint64_t now) {
    const struct usage *usage = &self->kernel.usage;
    return usage->translations != sim.translations || now - usage->read_at > BASELINE_LIFE;
}
