/* Answers the guest's cpuid and xgetbv. It sees the pinned CPU, or else the host's processor less
 * the features that the translator cannot run. Runs in the dispatcher. */
#include "isa/isa.h"
#include "isa/x86_64/kernel/host_features.h"

static const struct isa_identity *pinned;

void isa_set_identity(const struct isa_identity *identity) {
    pinned = identity->answer_count ? identity : NULL;
}

uint64_t isa_filter_auxiliary(uint64_t type, uint64_t value) {
    if (pinned && (type == AT_HWCAP || type == AT_HWCAP2))
        return type == AT_HWCAP ? pinned->capabilities : pinned->more_capabilities;
    return value;
}

#define BIT(n) (UINT32_C(1) << (n))

struct cpuid_result guest_cpuid(uint32_t leaf, uint32_t subleaf) {
    if (pinned) {
        const uint32_t *words = isa_identity_answer(pinned, leaf, subleaf);
        return (struct cpuid_result){words[0], words[1], words[2], words[3]};
    }
    struct cpuid_result result = host_cpuid(leaf, subleaf);
    if (leaf == 7 && subleaf == 0) {
        result.ebx &= ~(BIT(2) | BIT(4) | BIT(11));                      /* SGX, HLE, RTM */
        result.ecx &= ~BIT(7);                                           /* shadow stacks */
        result.edx &= ~(BIT(5) | BIT(20) | BIT(22) | BIT(24) | BIT(25)); /* UINTR, IBT, AMX */
    } else if (leaf == 7 && subleaf == 1) {
        /* Later extensions, APX and AVX10 among them, are unknown to the decoder. */
        result.eax &= BIT(4) | BIT(5) | BIT(10) | BIT(11) | BIT(12); /* VNNI, BF16, fast strings */
        result.ebx = result.ecx = result.edx = 0;
    } else if (leaf == 0xd && subleaf == 0) {
        result.eax &= KNOWN_XSAVE_STATE;
        result.edx = 0;
    }
    return result;
}

struct saved_state pinned_state(void) {
    return pinned ? (struct saved_state){(uint32_t)pinned->state_mask, guest_cpuid(0xd, 0).ebx}
                  : (struct saved_state){0};
}

uint64_t guest_xgetbv(uint32_t index) {
    return host_xgetbv(index) & (pinned ? pinned->state_mask : KNOWN_XSAVE_STATE);
}
