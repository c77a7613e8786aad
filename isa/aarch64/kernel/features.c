/* Answers the guest's questions about the processor, in its auxiliary vector and in the ID
 * registers. It sees the pinned CPU, or else the host's, less all that the translator cannot run.
 * The lists here name what is allowed, so that a future extension is hidden too.
 *
 * Runs at start-up and in the dispatcher. */
#include "isa/aarch64/kernel/features.h"

#include "isa/aarch64/decode/shape.h"

#include <asm/hwcap.h>

#define KNOWN_CAPABILITIES (UINT32_MAX & ~(uint64_t)HWCAP_SVE)
#define MORE_KNOWN_CAPABILITIES                                                              \
    (HWCAP2_DCPODP | HWCAP2_FLAGM2 | HWCAP2_FRINT | HWCAP2_I8MM | HWCAP2_BF16 | HWCAP2_DGH | \
     HWCAP2_RNG | HWCAP2_BTI)

/* A register's number is 8 * CRm + op2. */
enum id_register {
    ID_MAIN = 0,
    ID_AFFINITY = 5,
    ID_REVISION = 6,
    ID_PROCESSOR_0 = 32,
    ID_PROCESSOR_1,
    ID_DEBUG_0 = 40,
    ID_INSTRUCTIONS_0 = 48,
    ID_INSTRUCTIONS_1,
    ID_INSTRUCTIONS_2,
    ID_MEMORY_0 = 56,
    ID_MEMORY_2 = 58,
    ID_REGISTER_COUNT = 64,
};
/* These are bits 5 to 20 of an mrs. */
enum { FIRST_ID_REGISTER = 0xc000, CACHE_TYPE = 0xd801, ZEROING_BLOCK = 0xd807 };

/* Each four bits of a feature register give the level of one feature. These are the highest levels
 * that we show. */
static const uint64_t highest_levels[ID_REGISTER_COUNT] = {
    [ID_PROCESSOR_0] = 0x0001000000ff00ff,    /* DIT, NEON and floating point; no SVE */
    [ID_PROCESSOR_1] = 0x0000000000000021,    /* SSBS and BTI; no MTE, SME or GCS */
    [ID_DEBUG_0] = 0x000000000000000f,        /* the version of the debug architecture */
    [ID_INSTRUCTIONS_0] = 0x1021111110212120, /* no transactions or 128-bit atomics */
    [ID_INSTRUCTIONS_1] = 0x0011101111211552, /* no 64-byte accesses or third level of RCPC */
    [ID_INSTRUCTIONS_2] = 0x0000000000005100, /* pointer authentication; no MOPS or CSSC */
    [ID_MEMORY_0] = 0x00000fffff000000,       /* the sizes of pages */
    [ID_MEMORY_2] = 0x0000000100000000,       /* unaligned atomics */
};

uint64_t arm_read_id_register(unsigned index); /* in id_registers.S */

static const struct isa_identity *pinned;
static uint64_t shown_random = HWCAP2_RNG;
static bool kernel_answers = true; /* it emulates reads of the ID registers */

void isa_set_identity(const struct isa_identity *identity) {
    pinned = identity->answer_count ? identity : NULL;
}

uint64_t isa_filter_auxiliary(uint64_t type, uint64_t value) {
    enum { THIRD_CAPABILITIES = 29, FOURTH_CAPABILITIES = 30 };
    if (type == AT_HWCAP) {
        kernel_answers = value & HWCAP_CPUID;
        return value & KNOWN_CAPABILITIES & (pinned ? pinned->capabilities : UINT64_MAX);
    }
    if (type == AT_HWCAP2) {
        value &= MORE_KNOWN_CAPABILITIES & (pinned ? pinned->more_capabilities : UINT64_MAX);
        shown_random = value & HWCAP2_RNG;
    }
    return type == THIRD_CAPABILITIES || type == FOURTH_CAPABILITIES ? 0 : value;
}

bool features_have_random_numbers(void) {
    return shown_random;
}

static uint64_t lower_levels(uint64_t first, uint64_t second) {
    uint64_t levels = 0;
    for (uint64_t field = 15; field; field <<= 4)
        levels |= (first & field) < (second & field) ? first & field : second & field;
    return levels;
}

static uint64_t pinned_or(uint32_t question, uint64_t host_value) {
    for (uint32_t i = 0; pinned && i < pinned->answer_count; i++) {
        const struct isa_answer *answer = &pinned->answers[i];
        if (answer->question == question)
            return (uint64_t)answer->words[1] << 32 | answer->words[0];
    }
    return host_value;
}

/* CTR_EL0's DIC bit lets a JIT leave out `ic ivau`. The guest may see it, and so run the same
 * instructions as it would natively, because we never rely on that instruction: code that can be
 * written is compared with its source on entry. */
bool features_read_register(uint32_t word, uint64_t *value) {
    uint32_t question = bits_of(word, 5, 16), index = question - FIRST_ID_REGISTER;
    if (question == ZEROING_BLOCK) { /* `dc zva` is the host's */
        __asm__ volatile("mrs %0, dczid_el0" : "=r"(*value));
        return true;
    }
    if (question == CACHE_TYPE) {
        __asm__ volatile("mrs %0, ctr_el0" : "=r"(*value));
        *value = pinned_or(question, *value);
        return true;
    }
    bool is_name = index == ID_MAIN || index == ID_AFFINITY || index == ID_REVISION;
    if (!kernel_answers || (!is_name && (index < ID_PROCESSOR_0 || index >= ID_REGISTER_COUNT)))
        return false;
    uint64_t host = arm_read_id_register(index), wanted = pinned_or(question, host);
    *value = is_name ? wanted : lower_levels(wanted, lower_levels(host, highest_levels[index]));
    return true;
}

uint64_t features_lasting_state(void) {
    enum { DIT_FIELD = 48, SSBS_FIELD = 4, SSBS_READABLE = 2 };
    static struct { bool is_known, has_dit, has_ssbs; } host;
    if (!__atomic_load_n(&host.is_known, __ATOMIC_ACQUIRE) && kernel_answers) {
        host.has_dit = arm_read_id_register(ID_PROCESSOR_0) >> DIT_FIELD & 15;
        host.has_ssbs = (arm_read_id_register(ID_PROCESSOR_1) >> SSBS_FIELD & 15) >= SSBS_READABLE;
        __atomic_store_n(&host.is_known, true, __ATOMIC_RELEASE);
    }
    uint64_t dit = 0, ssbs = 0;
    if (host.has_dit)
        __asm__ volatile("mrs %0, s3_3_c4_c2_5" : "=r"(dit));
    if (host.has_ssbs)
        __asm__ volatile("mrs %0, s3_3_c4_c2_6" : "=r"(ssbs));
    return dit | ssbs;
}
