/* Charges the kernel's events. They are too large for the packed totals, so they go straight to the
 * wide ones, where only aged frames see them. */
#include "tools/sim/calls/arcs.h"
#include "tools/sim/kernel/kernel.h"
#include "tools/sim/python/python.h"

uint32_t kernel_arc(struct vm_place place, unsigned entry) {
    RUNTIME_CHECK(entry < KERNEL_ENTRIES);
    if (!tracks_costs())
        return 0;
    uint32_t offset = arcs_find(place, (struct vm_place){KERNEL_SELF + entry, 0}).arc;
    return arc_index(&(struct bank_frame){.arc = offset});
}

struct vm_place kernel_payer(const struct sim_thread *self, struct vm_place instruction) {
    return sim.follows_python
               ? python_call_site(self, instruction, (struct vm_place){KERNEL_SELF, 0})
               : instruction;
}

static void add_costs(uint64_t *events, struct kernel_costs costs) {
    events[EVENT_SYSCALLS] += costs.calls;
    events[EVENT_FAULTS] += costs.faults;
    events[EVENT_KERNEL] += costs.kernel;
    events[EVENT_WAIT] += costs.wait;
    events[EVENT_IDLE] += costs.idle;
}

void kernel_charge(struct sim_thread *self, uint32_t arc, struct kernel_costs costs) {
    add_costs(self->bank->totals, costs);
    if (tracks_costs())
        add_costs(bank_wide_costs(self->bank, arc), costs);
}
