/* Composes generic events as each vendor defines them; see real_event.h. */
#include "tools/host/real_event.h"

#include "reports/base/array.h"

#include <errno.h>
#include <string.h>

#define PART(event) QUANTITY_BIT(EVENT_##event)

struct real_event real_event_of(const struct named_event *named, const struct host_pmu *pmu) {
    const struct {
        const char *name;
        bool applies;
        uint64_t parts;
        const char *difference;
    } meanings[] = {
        {"branches", pmu->kernel_entries_retire, PART(BRANCHES) | PART(SYSCALLS),
         "system calls count as branches"},
        {"cache-references", pmu->cache_events_are_l2, PART(I1MR) | PART(D1MR) | PART(D1MW),
         "on this CPU it counts requests to L2"},
        {"cache-misses", pmu->cache_events_are_l2,
         PART(L2_FETCH_MISSES) | PART(L2_READ_MISSES) | PART(L2_WRITE_MISSES),
         "on this CPU it counts misses in L2"},
        {"cache-references", pmu->cache_events_are_l1, PART(DR) | PART(DW),
         "on this CPU it counts accesses to the L1 data cache"},
        {"cache-misses", pmu->cache_events_are_l1, PART(D1MR) | PART(D1MW),
         "on this CPU it counts misses in the L1 data cache"},
        {"L1-dcache-loads", pmu->loads_include_stores, PART(DR) | PART(DW),
         "on this CPU it counts stores too"},
        {"L1-dcache-load-misses", pmu->l1_misses_include_stores, PART(D1MR) | PART(D1MW),
         "on this CPU it counts stores too"},
        {"dTLB-load-misses", pmu->tlb_misses_include_stores,
         PART(DTLB_READ_MISSES) | PART(DTLB_WRITE_MISSES), "on this CPU it counts stores too"},
    };
    struct real_event real = {.has_code = named->type != NAMED_NO_TYPE,
                              .code = {named->type, named->config},
                              .composed = *named};
    real.less_faults = pmu->kernel_entries_retire &&
                       (named->parts == PART(IR) || named->parts == PART(BRANCHES)) &&
                       named->type == PERF_TYPE_HARDWARE;
    if (named->parts == PART(BC) && pmu->conditional_branches) {
        real.has_code = true;
        real.code = (struct counter_event){PERF_TYPE_RAW, pmu->conditional_branches};
    }
    if (pmu->tlb_misses_are_first_level && strstr(named->name, "TLB-") &&
        strstr(named->name, "-misses"))
        real.has_code = false;
    for (size_t i = 0; i < LENGTH_OF(meanings); i++) {
        if (meanings[i].applies && strcmp(meanings[i].name, named->name) == 0) {
            real.composed.parts = meanings[i].parts;
            real.difference = meanings[i].difference;
        }
    }
    return real;
}

int real_event_probe(const struct real_event *real) {
    return real->has_code ? counter_probe(real->code) : -ENOENT;
}
