/* The part of identity.h that is the same for every architecture. */
#include "isa/host/identity.h"

#include <string.h>

bool identity_has_feature(const struct cpu_identity *identity, const char *name) {
    for (unsigned i = 0; identity_feature_name(i); i++)
        if (!strcmp(identity_feature_name(i), name))
            return identity->features >> i & 1;
    return false;
}

void identity_enter_first_core(cpu_set_t *allowed) {
    CPU_ZERO(allowed);
    if (!identity_cores_differ() || sched_getaffinity(0, sizeof *allowed, allowed) != 0)
        return;
    cpu_set_t first;
    CPU_ZERO(&first);
    CPU_SET(identity_first_core(allowed), &first);
    sched_setaffinity(0, sizeof first, &first);
}

void identity_leave_first_core(const cpu_set_t *allowed) {
    if (CPU_COUNT(allowed))
        sched_setaffinity(0, sizeof *allowed, allowed);
}
