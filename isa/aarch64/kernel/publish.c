/* Makes new code visible to instruction fetch, on every core, as the architecture prescribes: clean
 * the data cache to the point where it meets the instruction cache, and then invalidate the latter.
 * CTR_EL0 says if a processor needs neither step. Runs under the vm's lock. */
#include "isa/isa.h"

enum { NEEDS_NO_CLEANING = 1 << 28, NEEDS_NO_INVALIDATION = 1 << 29 }; /* IDC and DIC */

/* It is read only once, since the kernel traps the read where cores differ, to give the safest. */
static uint64_t cache_type(void) {
    static uint64_t known;
    if (!known)
        __asm__ volatile("mrs %0, ctr_el0" : "=r"(known));
    return known;
}

void isa_publish_code(const uint8_t *start, const uint8_t *end) {
    uint64_t type = cache_type();
    if (!(type & NEEDS_NO_CLEANING)) {
        uintptr_t line = UINT64_C(4) << (type >> 16 & 15);
        for (uintptr_t at = (uintptr_t)start & -line; at < (uintptr_t)end; at += line)
            __asm__ volatile("dc cvau, %0" : : "r"(at) : "memory");
    }
    __asm__ volatile("dsb ish" : : : "memory");
    if (!(type & NEEDS_NO_INVALIDATION)) {
        uintptr_t line = UINT64_C(4) << (type & 15);
        for (uintptr_t at = (uintptr_t)start & -line; at < (uintptr_t)end; at += line)
            __asm__ volatile("ic ivau, %0" : : "r"(at) : "memory");
        __asm__ volatile("dsb ish" : : : "memory");
    }
}
