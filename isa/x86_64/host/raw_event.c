/* Raw event codes. A code is the unit mask in its high byte and the event in its low byte.
 *
 * AMD's keep their meaning from one Zen to the next. Intel's do not: r01c4 counts conditional
 * branches on Haswell, and only the taken ones on Ice Lake. So libpfm gives Intel's name for a code
 * on that model, and the name says what it counts. */
#include "isa/host/raw_event.h"

#include "isa/host/pmu.h"
#include "isa/x86_64/host/libpfm.h"

#include <fnmatch.h>
#include <string.h>

struct raw_event {
    uint64_t code;
    const char *name;
};

/* Intel's names, as patterns, and the simulated events that they mean. */
static const char *const INTEL_NAMES[][2] = {
    {"UNHALTED_CORE_CYCLES", "cycles"},
    {"CPU_CLK_UNHALTED:THREAD", "cycles"},
    {"UNHALTED_REFERENCE_CYCLES", "ref-cycles"},
    {"CPU_CLK_UNHALTED:REF_TSC_P", "ref-cycles"},
    {"INSTRUCTIONS_RETIRED", "instructions"},
    {"INST_RETIRED:ANY", "instructions"},
    {"INST_RETIRED:PREC_DIST", "instructions"},
    {"BR_INST_RETIRED:ALL_BRANCHES", "branches"},
    {"BR_INST_RETIRED:COND?(ITIONAL)", "conditional-branches"},
    {"BR_INST_EXEC:?(ALL_)COND?(ITIONAL)", "conditional-branches"},
    {"BR_INST_RETIRED:INDIRECT", "indirect-branches"},
    {"BR_MISP_RETIRED:ALL_BRANCHES", "branch-misses"},
    {"BR_MISP_EXEC:ANY", "branch-misses"},
    {"BR_MISP_RETIRED:COND?(ITIONAL)", "conditional-branch-misses"},
    {"BR_MISP_RETIRED:INDIRECT", "indirect-branch-misses"},
    {"MEM_@(INST|UOPS)_RETIRED:?(ALL_)LOADS", "loads"},
    {"MEM_@(INST|UOPS)_RETIRED:?(ALL_)STORES", "stores"},
    {"MEM_INST_RETIRED:ANY", "mem-accesses"},
    {"MEM_@(INST|UOPS)_RETIRED:LOCK_LOADS", "atomics"},
    {"MEM_TRANS_RETIRED:@(LOAD_LATENCY|LATENCY_ABOVE_THRESHOLD)", "mem-loads"},
    {"MEM_TRANS_RETIRED:@(PRECISE_STORE|STORE_SAMPLE)", "mem-stores"},
    {"L1D:REPL?(ACEMENT)", "L1-dcache-replacements"},
    {"MEM_LOAD_?(UOPS_)RETIRED:L1_MISS", "L1-dcache-load-misses"},
    {"@(L1I|ICACHE):MISSES", "L1-icache-load-misses"},
    {"ICACHE_64B:IFTAG_MISS", "L1-icache-load-misses"},
    {"L2_RQSTS:@(ALL_CODE_RD|IFETCHES)", "L1-icache-load-misses"},
    {"L2_RQSTS:@(ALL_DEMAND_DATA_RD|LOADS)", "L2-loads"},
    {"L2_RQSTS:@(ALL_RFO|RFOS|RFO_ANY)", "L2-stores"},
    {"L2_RQSTS:?(ALL_DEMAND_)REFERENCES", "L2-references"},
    {"L2_RQSTS:?(ALL_DEMAND_)MISS", "L2-misses"},
    {"L2_RQSTS:@(DEMAND_DATA_RD|LD)_MISS", "L2-load-misses"},
    {"L2_RQSTS:RFO_MISS", "L2-store-misses"},
    {"L2_RQSTS:@(CODE_RD|IFETCH)_MISS", "L2-fetch-misses"},
    {"MEM_LOAD_?(UOPS_)RETIRED:L2_MISS", "L2-load-misses"},
    {"MEM_LOAD_?(UOPS_)RETIRED:@(L3|LLC)_MISS", "LLC-load-misses"},
    {"@(LLC_|LONGEST_LAT_CACHE:)REFERENCE?(S)", "cache-references"},
    {"@(LLC_|LONGEST_LAT_CACHE:)MISS?(ES)", "cache-misses"},
    {"DTLB_LOAD_MISSES:@(WALK_COMPLETED|?(MISS_)CAUSES_A_WALK)", "dTLB-load-misses"},
    {"DTLB_STORE_MISSES:@(WALK_COMPLETED|?(MISS_)CAUSES_A_WALK)", "dTLB-store-misses"},
    {"ITLB_MISSES:@(WALK_COMPLETED|?(MISS_)CAUSES_A_WALK)", "iTLB-load-misses"},
    {"FP_ARITH_INST_RETIRED:SCALAR", "fp-instructions"},
};

/* libpfm's names for Intel's cores of family 6. Any other model is taken for the last. */
static const struct {
    const char *name;
    uint8_t models[8];
} INTEL_CORES[] = {
    {"nhm", {0x1a, 0x1e, 0x1f, 0x2e}},
    {"wsm", {0x25, 0x2c, 0x2f}},
    {"snb", {0x2a, 0x2d}},
    {"ivb", {0x3a, 0x3e}},
    {"hsw", {0x3c, 0x3f, 0x45, 0x46}},
    {"bdw", {0x3d, 0x47, 0x4f, 0x56}},
    {"skl", {0x4e, 0x5e, 0x55, 0x8e, 0x9e, 0xa5, 0xa6}},
    {"icx", {0x6a, 0x6c, 0x7d, 0x7e, 0x8c, 0x8d, 0xa7}},
    {"spr", {0x8f}},
};

/* The usual meanings since Skylake, for a code that libpfm has no name for. */
static const struct raw_event INTEL[] = {
    {0x003c, "cycles"},
    {0x0200, "cycles"}, /* the fixed counters have made-up codes */
    {0x0300, "ref-cycles"},
    {0x00c0, "instructions"},
    {0x01c0, "instructions"},
    {0x0100, "instructions"},
    {0x00c4, "branches"},
    {0x04c4, "branches"},
    {0x11c4, "conditional-branches"},
    {0x80c4, "indirect-branches"},
    {0x00c5, "branch-misses"},
    {0x04c5, "branch-misses"},
    {0x11c5, "conditional-branch-misses"},
    {0x80c5, "indirect-branch-misses"},
    {0x81d0, "loads"},
    {0x82d0, "stores"},
    {0x83d0, "mem-accesses"},
    {0x21d0, "atomics"},
    {0x01cd, "mem-loads"},
    {0x02cd, "mem-stores"},
    {0x0151, "L1-dcache-replacements"},
    {0x08d1, "L1-dcache-load-misses"},
    {0xe124, "L2-loads"},
    {0xe224, "L2-stores"},
    {0xe424, "L1-icache-load-misses"},
    {0x0283, "L1-icache-load-misses"},
    {0xff24, "L2-references"},
    {0x3f24, "L2-misses"},
    {0x2124, "L2-load-misses"},
    {0x2224, "L2-store-misses"},
    {0x2424, "L2-fetch-misses"},
    {0x10d1, "L2-load-misses"},
    {0x20d1, "LLC-load-misses"},
    {0x4f2e, "cache-references"},
    {0x412e, "cache-misses"},
    {0x0e08, "dTLB-load-misses"},
    {0x0e12, "dTLB-load-misses"},
    {0x0e49, "dTLB-store-misses"},
    {0x0e13, "dTLB-store-misses"},
    {0x0e85, "iTLB-load-misses"},
    {0x0e11, "iTLB-load-misses"},
    {0x03c7, "fp-instructions"},
    {0},
};

static const struct raw_event AMD[] = {
    {0x0076, "cycles"},
    {0x00c0, "instructions"},
    {0x00c2, "branches"},
    {0x00c3, "branch-misses"},
    {0x00d1, "conditional-branches"},
    {0x00cc, "indirect-branches"},
    {0x00ca, "indirect-branch-misses"},
    {0x0129, "loads"},
    {0x0229, "stores"},
    {0x0729, "mem-accesses"},
    {0x0040, "mem-accesses"},
    {0xc860, "L1-dcache-replacements"},
    {0xe860, "L1-dcache-replacements"},
    {0x1060, "L1-icache-load-misses"},
    {0xff60, "L2-references"},
    {0x0964, "L2-misses"},
    {0x0164, "L2-fetch-misses"},
    {0x0864, "L2-load-misses"},
    {0x0f03, "flops"},
    {0x1f03, "flops"},
    {0xff03, "flops"},
    {0},
};

/* Returns NULL for AMD's. */
static const char *intel_core_of(const struct cpu_identity *cpu) {
    struct host_cpu_name host = *cpu->vendor ? (struct host_cpu_name){0} : host_cpu_name();
    const char *vendor = *cpu->vendor ? cpu->vendor : host.vendor;
    unsigned family = *cpu->vendor ? cpu->family : host.family;
    unsigned model = *cpu->vendor ? cpu->model : host.model;
    if (!strcmp(vendor, "AuthenticAMD") || !strcmp(vendor, "HygonGenuine"))
        return NULL;
    size_t i = 0, last = sizeof INTEL_CORES / sizeof *INTEL_CORES - 1;
    while (i < last && (family != 6 || !model ||
                        !memchr(INTEL_CORES[i].models, (int)model, sizeof INTEL_CORES[i].models)))
        i++;
    return INTEL_CORES[i].name;
}

static const char *meaning_of(const char *intel_name) {
    for (size_t i = 0; i < sizeof INTEL_NAMES / sizeof *INTEL_NAMES; i++)
        if (fnmatch(INTEL_NAMES[i][0], intel_name, FNM_EXTMATCH) == 0)
            return INTEL_NAMES[i][1];
    return NULL;
}

static const char *decode(const char *intel_core, uint64_t code) {
    bool is_known = false, is_fixed_counter = (uint8_t)code == 0;
    const char *name = intel_core && !is_fixed_counter
                           ? libpfm_decode(intel_core, code, meaning_of, &is_known)
                           : NULL;
    for (const struct raw_event *event = intel_core ? INTEL : AMD; !is_known && event->name;
         event++)
        if (event->code == code)
            return event->name;
    return name;
}

bool raw_event_is_pmu(const char *name) {
    return strcmp(name, "cpu") == 0;
}

const char *raw_event_with_code(const struct cpu_identity *cpu, uint64_t config) {
    return decode(intel_core_of(cpu), config & ~RAW_IGNORED_BITS);
}

/* A name from another of the vendor's cores will do too, and keeps the meaning that it has there.
 */
const char *raw_event_with_name(const struct cpu_identity *cpu, const char *name, bool *is_known) {
    const char *own_core = intel_core_of(cpu);
    const char *const intel_cores[] = {own_core, "icx", "spr", "skl", NULL};
    const char *const amd_cores[] = {"amd64_fam19h_zen4", "amd64_fam19h_zen3", NULL};
    uint64_t code;
    for (const char *const *core = own_core ? intel_cores : amd_cores; *core; core++)
        if ((*is_known = libpfm_encode(*core, name, &code)))
            return decode(own_core ? *core : NULL, code);
    return NULL;
}
