/* What the host's processor and kernel allow, and the guest's view of that. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct cpuid_result {
    uint32_t eax, ebx, ecx, edx;
};

static inline struct cpuid_result host_cpuid(uint32_t leaf, uint32_t subleaf) {
    struct cpuid_result result;
    __asm__("cpuid"
            : "=a"(result.eax), "=b"(result.ebx), "=c"(result.ecx), "=d"(result.edx)
            : "a"(leaf), "c"(subleaf));
    return result;
}

static inline uint64_t host_xgetbv(uint32_t index) {
    uint32_t low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(index));
    return (uint64_t)high << 32 | low;
}

/* x87, SSE, AVX, MPX, AVX-512 and protection keys: the state that signal frames carry. */
enum { KNOWN_XSAVE_STATE = 0x2ff };

/* The register state of a pinned CPU, and the size of its xsave area. Both are 0 if none is pinned,
 * and the size is 0 if the CPU has no xsave. */
struct saved_state {
    uint32_t features, size;
};
struct saved_state pinned_state(void);

/* What the guest's cpuid and xgetbv instructions give. */
struct cpuid_result guest_cpuid(uint32_t leaf, uint32_t subleaf);
uint64_t guest_xgetbv(uint32_t index);
