/* Tells which thread of the run, if any, has ended a wait. It goes by the `wake` column of the
 * table of system calls. Runs in the dispatcher. */
#pragma once

#include "tools/sim/kernel/stamps.h"

struct wake {
    bool is_found;
    bool is_by_mutex; /* which sets no order between its users */
    struct stamp stamp;
};

/* These two leave stamps for those whom the call may wake. */
enum wait_kind wakers_before_call(struct sim_thread *self, const struct isa_call *call);
void wakers_after_call(struct sim_thread *self, const struct isa_call *call, long result);

/* Also finds what a call that did not block would have waited for natively. */
struct wake wakers_find(const struct sim_thread *self, const struct isa_call *call, long result);
