/* The table of metrics. Where perf has the same figure, its caption is perf's. */
#include "tools/cli/stat/stat.h"

#include "reports/base/spelling.h"

#include <strings.h>

/* clang-format off */
const struct stat_metric STAT_METRICS[] = {
    {"IPC", "summary", "instructions", "cycles", 1, "insn per cycle", "instructions per cycle"},
    {"CPI", "summary", "cycles", "instructions", 1, NULL, "cycles per instruction"},

    {"L1MPKI", "MPKI", "L1-dcache-load-misses", "instructions", 1000, NULL,
     "L1 read misses per thousand instructions"},
    {"L2MPKI", "MPKI", "L2-load-misses", "instructions", 1000, NULL,
     "L2 read misses per thousand instructions"},
    {"L3MPKI", "MPKI", "LLC-load-misses", "instructions", 1000, NULL,
     "last-level read misses per thousand instructions"},
    {"IcMPKI", "MPKI", "L1-icache-load-misses", "instructions", 1000, NULL,
     "L1 instruction misses per thousand instructions"},
    {"DTLB_MPKI", "MPKI", "dTLB-load-misses", "instructions", 1000, NULL,
     "page walks for reads per thousand instructions"},
    {"Branch_MPKI", "MPKI", "branch-misses", "instructions", 1000, NULL,
     "mispredictions per thousand instructions"},

    {"retiring", "topdown", "topdown-retiring", "cycles", 100, "retiring",
     "share of cycles spent on useful work"},
    {"bad_speculation", "topdown", "topdown-bad-spec", "cycles", 100, "bad speculation",
     "share of cycles lost to mispredictions"},
    {"frontend_bound", "topdown", "topdown-fe-bound", "cycles", 100, "frontend bound",
     "share of cycles waiting for instructions"},
    {"backend_bound", "topdown", "topdown-be-bound", "cycles", 100, "backend bound",
     "share of cycles that are memory bound or core bound"},
    {"memory_bound", "topdown", "topdown-mem-bound", "cycles", 100, "memory bound",
     "share of cycles waiting for memory"},
    {"core_bound", "topdown", "topdown-core-bound", "cycles", 100, "core bound",
     "share of cycles waiting for ports or results"},
    {"frontend_idle", "stalls", "stalled-cycles-frontend", "cycles", 100, "frontend cycles idle",
     "frontend_bound, from the generic event"},
    {"backend_idle", "stalls", "stalled-cycles-backend", "cycles", 100, "backend cycles idle",
     "backend_bound, from the generic event"},

    {"branch_miss_rate", "rates", "branch-misses", "branches", 100, "of all branches",
     "share of branches that are mispredicted"},
    {"cache_miss_rate", "rates", "cache-misses", "cache-references", 100, "of all cache refs",
     "share of requests to the last-level cache that miss"},
    {"l1d_miss_rate", "rates", "L1-dcache-load-misses", "L1-dcache-loads", 100,
     "of all L1-dcache accesses", "share of reads that miss L1"},
    {"l1i_miss_rate", "rates", "L1-icache-load-misses", "L1-icache-loads", 100,
     "of all L1-icache accesses", "share of instructions that miss L1"},
    {"l2_miss_rate", "rates", "L2-load-misses", "L2-loads", 100, "of all L2 loads",
     "share of reads from L2 that miss"},
    {"llc_miss_rate", "rates", "LLC-load-misses", "LLC-loads", 100, "of all LL-cache accesses",
     "share of reads from the last-level cache that miss"},
    {"dtlb_miss_rate", "rates", "dTLB-load-misses", "dTLB-loads", 100,
     "of all dTLB cache accesses", "share of reads that walk the page table"},
    {"itlb_miss_rate", "rates", "iTLB-load-misses", "iTLB-loads", 100,
     "of all iTLB cache accesses", "share of instructions that walk the page table"},

    {"load_share", "mix", "loads", "instructions", 100, "of all instructions",
     "reads per hundred instructions"},
    {"store_share", "mix", "stores", "instructions", 100, "of all instructions",
     "writes per hundred instructions"},
    {"branch_share", "mix", "branches", "instructions", 100, NULL, "share of branches"},
    {"integer_share", "mix", "int-instructions", "instructions", 100, "of all instructions",
     "share of integer instructions"},
    {"scalar_fp_share", "mix", "fp-instructions", "instructions", 100, "of all instructions",
     "share of scalar floating-point instructions"},
    {"vector_share", "mix", "vector-instructions", "instructions", 100, "of all instructions",
     "share of vector instructions"},
    {"atomic_share", "mix", "atomics", "instructions", 100, "of all instructions",
     "share of atomic instructions"},
    {"FLOPc", "flops", "flops", "cycles", 1, "flops per cycle",
     "floating-point operations per cycle"},
    {0},
};
/* clang-format on */

bool metric_is_called(const struct stat_metric *metric, const char *word) {
    /* perf's names for the same things. */
    if (!strcasecmp(word, "TopdownL1") || !strcasecmp(word, "TopdownL2"))
        word = "topdown";
    if (!strncasecmp(word, "tma_", 4))
        word += 4;
    return !spelling_distance(word, metric->name) || !spelling_distance(word, metric->group);
}

const char *metric_nearest(const char *word) {
    const char *nearest = STAT_METRICS->name;
    for (const struct stat_metric *metric = STAT_METRICS; metric->name; metric++) {
        if (spelling_distance(word, metric->name) < spelling_distance(word, nearest))
            nearest = metric->name;
        if (spelling_distance(word, metric->group) < spelling_distance(word, nearest))
            nearest = metric->group;
    }
    return nearest;
}

const struct stat_metric *metric_beside(const struct named_event *event) {
    for (const struct stat_metric *metric = STAT_METRICS; metric->name; metric++)
        if (metric->caption && named_event_find(metric->numerator) == event)
            return metric;
    return NULL;
}
