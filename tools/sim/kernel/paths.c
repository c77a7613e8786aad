/* Adds a thread's own time to its critical path; see paths.h. waits.c adds other threads' time. */
#include "tools/sim/kernel/paths.h"

#include "tools/sim/kernel/stamps.h"
#include "tools/sim/totals.h"
#include "vm/linux/timeouts.h"

/* All threads of the run add to one cache line, so they do it no more often than this. */
#define PUBLISHING_INTERVAL (50 * MICROSECOND)

void paths_advance(struct sim_thread *self) {
    struct thread_path *own = &self->kernel.path;
    uint64_t ticks = totals_ticks(self);
    uint64_t ns = ticks_to_ns(minus_or_zero(ticks, own->ticks), sim.settings->clock.ns_per_tick);
    own->ticks = greater(ticks, own->ticks);
    own->path.user += ns;
    own->unpublished_work += ns;
    self->entry->path = own->path;
}

void paths_add_kernel(struct sim_thread *self, uint64_t ns) {
    self->kernel.path.path.kernel += ns;
    self->kernel.path.unpublished_work += ns;
}

void paths_add_sleep(struct sim_thread *self, uint64_t ns, uint64_t now) {
    self->kernel.path.path.wait += ns;
    self->kernel.path.slept_until = now;
}

void paths_publish_work(struct sim_thread *self) {
    struct thread_path *own = &self->kernel.path;
    if (!run_has_company())
        return;
    uint64_t now = kernel_now(), busy = minus_or_zero(now, own->busy_since);
    if (busy < PUBLISHING_INTERVAL)
        return;
    __atomic_fetch_add(&sim.stamps->native_work, own->unpublished_work, __ATOMIC_RELAXED);
    __atomic_fetch_add(&sim.stamps->real_work, busy, __ATOMIC_RELAXED);
    own->unpublished_work = 0;
    own->busy_since = now;
}

struct run_work paths_run_work(void) {
    return (struct run_work){__atomic_load_n(&sim.stamps->native_work, __ATOMIC_RELAXED),
                             __atomic_load_n(&sim.stamps->real_work, __ATOMIC_RELAXED)};
}
