/* Common raw event codes of Intel's cores since Skylake and of AMD's Zen.
 * A code is the unit mask in its high byte and the event in its low byte. */
#include "isa/host/raw_event.h"

#include <cpuid.h>
#include <dlfcn.h>
#include <perfmon/pfmlib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* For user mode, kernel mode, interrupt and enable; the kernel ignores them too. */
#define IGNORED_BITS UINT64_C(0x530000)

struct raw_event {
    uint64_t code;
    const char *name;
};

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

static bool is_amd(const char *vendor) {
    unsigned highest, words[4] = {0};
    __cpuid(0, highest, words[0], words[2], words[1]);
    if (!*vendor)
        vendor = (const char *)words;
    return !strcmp(vendor, "AuthenticAMD") || !strcmp(vendor, "HygonGenuine");
}

const char *raw_event_name(const char *vendor, uint64_t config) {
    uint64_t code = config & ~IGNORED_BITS;
    for (const struct raw_event *event = is_amd(vendor) ? AMD : INTEL; event->name; event++)
        if (event->code == code)
            return event->name;
    return NULL;
}

bool raw_event_code(const char *vendor, const char *name, uint64_t *config) {
    static const char ANY_CORE[] = "LIBPFM_ENCODE_INACTIVE";
    void *library = dlopen("libpfm.so.4", RTLD_LAZY);
    __typeof__(pfm_initialize) *initialize = library ? dlsym(library, "pfm_initialize") : NULL;
    __typeof__(pfm_get_os_event_encoding) *encode =
        library ? dlsym(library, "pfm_get_os_event_encoding") : NULL;
    if (!initialize || !encode)
        return false;
    bool was_set = getenv(ANY_CORE) != NULL;
    setenv(ANY_CORE, "1", false);
    initialize();
    if (!was_set)
        unsetenv(ANY_CORE);

    static const char *const INTEL_CORES[] = {"icx", "spr", "skl", NULL};
    static const char *const AMD_CORES[] = {"amd64_fam19h_zen4", "amd64_fam19h_zen3", NULL};
    for (const char *const *core = is_amd(vendor) ? AMD_CORES : INTEL_CORES; *core; core++) {
        char qualified[256];
        uint64_t codes[8] = {0};
        pfm_pmu_encode_arg_t result = {.codes = codes, .count = 8, .size = sizeof result};
        snprintf(qualified, sizeof qualified, "%s::%s", *core, name);
        if (encode(qualified, PFM_PLM3, PFM_OS_NONE, &result) == PFM_SUCCESS) {
            *config = codes[0] & ~IGNORED_BITS;
            return true;
        }
    }
    return false;
}
