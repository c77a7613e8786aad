/* Arm's common events, whose codes and names the architecture fixes for every core.
 *
 * The simulator does not speculate, so an event for operations that were speculatively executed
 * counts those that retired. */
#include "isa/host/raw_event.h"

#include <fnmatch.h>
#include <stddef.h>
#include <strings.h>

static const struct {
    uint16_t code;
    const char *name;
    const char *meaning; /* NULL if the simulator has nothing like it */
} EVENTS[] = {
    {0x00, "sw_incr", NULL},
    {0x01, "l1i_cache_refill", "L1-icache-load-misses"},
    {0x02, "l1i_tlb_refill", NULL},
    {0x03, "l1d_cache_refill", "L1-dcache-replacements"},
    {0x04, "l1d_cache", "mem-accesses"},
    {0x05, "l1d_tlb_refill", NULL},
    {0x06, "ld_retired", "loads"},
    {0x07, "st_retired", "stores"},
    {0x08, "inst_retired", "instructions"},
    {0x09, "exc_taken", NULL},
    {0x0a, "exc_return", NULL},
    {0x0c, "pc_write_retired", NULL},
    {0x0d, "br_immed_retired", NULL},
    {0x0e, "br_return_retired", NULL},
    {0x10, "br_mis_pred", "branch-misses"},
    {0x11, "cpu_cycles", "cycles"},
    {0x12, "br_pred", "branches"},
    {0x13, "mem_access", "mem-accesses"},
    {0x14, "l1i_cache", "L1-icache-loads"},
    {0x15, "l1d_cache_wb", NULL},
    {0x16, "l2d_cache", "L2-references"},
    {0x17, "l2d_cache_refill", "L2-misses"},
    {0x18, "l2d_cache_wb", NULL},
    {0x19, "bus_access", NULL},
    {0x1b, "inst_spec", "instructions"},
    {0x1d, "bus_cycles", NULL},
    {0x21, "br_retired", "branches"},
    {0x22, "br_mis_pred_retired", "branch-misses"},
    {0x23, "stall_frontend", "stalled-cycles-frontend"},
    {0x24, "stall_backend", "stalled-cycles-backend"},
    {0x25, "l1d_tlb", "mem-accesses"},
    {0x26, "l1i_tlb", "iTLB-loads"},
    {0x28, "l2i_cache_refill", "L2-fetch-misses"},
    {0x2a, "l3d_cache_refill", "cache-misses"},
    {0x2b, "l3d_cache", "cache-references"},
    {0x2d, "l2d_tlb_refill", NULL},
    {0x2f, "l2d_tlb", NULL},
    {0x32, "ll_cache", "cache-references"},
    {0x33, "ll_cache_miss", "cache-misses"},
    {0x34, "dtlb_walk", NULL},
    {0x35, "itlb_walk", "iTLB-load-misses"},
    {0x36, "ll_cache_rd", "LLC-loads"},
    {0x37, "ll_cache_miss_rd", "LLC-load-misses"},
    {0x39, "l1d_cache_lmiss_rd", "L1-dcache-load-misses"},
    {0x3a, "op_retired", NULL},
    {0x3b, "op_spec", NULL},
    {0x3c, "stall", NULL},
    {0x40, "l1d_cache_rd", "L1-dcache-loads"},
    {0x41, "l1d_cache_wr", "L1-dcache-stores"},
    {0x42, "l1d_cache_refill_rd", "L1-dcache-load-misses"},
    {0x43, "l1d_cache_refill_wr", "L1-dcache-store-misses"},
    {0x4e, "l1d_tlb_rd", "dTLB-loads"},
    {0x4f, "l1d_tlb_wr", "dTLB-stores"},
    {0x50, "l2d_cache_rd", "L2-loads"},
    {0x51, "l2d_cache_wr", "L2-stores"},
    {0x52, "l2d_cache_refill_rd", "L2-load-misses"},
    {0x53, "l2d_cache_refill_wr", "L2-store-misses"},
    {0x5c, "l2d_tlb_refill_rd", "dTLB-load-misses"},
    {0x5d, "l2d_tlb_refill_wr", "dTLB-store-misses"},
    {0x66, "mem_access_rd", "loads"},
    {0x67, "mem_access_wr", "stores"},
    {0x6c, "ldrex_spec", NULL},
    {0x6f, "strex_spec", NULL},
    {0x70, "ld_spec", "loads"},
    {0x71, "st_spec", "stores"},
    {0x72, "ldst_spec", "mem-accesses"},
    {0x73, "dp_spec", "int-instructions"},
    {0x74, "ase_spec", "vector-instructions"},
    {0x75, "vfp_spec", "fp-instructions"},
    {0x76, "pc_write_spec", "branches"},
    {0x77, "crypto_spec", NULL},
    {0x78, "br_immed_spec", NULL},
    {0x79, "br_return_spec", NULL},
    {0x7a, "br_indirect_spec", NULL},
    {0x82, "exc_svc", "syscalls"},
    {0xa0, "l3d_cache_rd", "LLC-loads"},
    {0xa1, "l3d_cache_wr", "LLC-stores"},
    {0xa2, "l3d_cache_refill_rd", "LLC-load-misses"},
    {0xa3, "l3d_cache_refill_wr", "LLC-store-misses"},
    {0x4004, "cnt_cycles", "ref-cycles"},
    {0x4005, "stall_backend_mem", "topdown-mem-bound"},
    {0x4006, "l1i_cache_lmiss", "L1-icache-load-misses"},
    {0x4009, "l2d_cache_lmiss_rd", "L2-load-misses"},
    {0x400b, "l3d_cache_lmiss_rd", "LLC-load-misses"},
    {0x80c1, "fp_fixed_ops_spec", "flops"},
};

enum { EVENT_COUNT = sizeof EVENTS / sizeof *EVENTS };

bool raw_event_is_pmu(const char *name) {
    return fnmatch("@(cpu|armv[89]_*)", name, FNM_EXTMATCH) == 0;
}

/* The kernel looks only at a code's low 16 bits. */
const char *raw_event_with_code(const struct cpu_identity *cpu, uint64_t config) {
    (void)cpu;
    for (size_t i = 0; i < EVENT_COUNT; i++)
        if (EVENTS[i].code == (uint16_t)config)
            return EVENTS[i].meaning;
    return NULL;
}

const char *raw_event_with_name(const struct cpu_identity *cpu, const char *name, bool *is_known) {
    (void)cpu;
    for (size_t i = 0; i < EVENT_COUNT; i++)
        if ((*is_known = strcasecmp(EVENTS[i].name, name) == 0))
            return EVENTS[i].meaning;
    return NULL;
}
