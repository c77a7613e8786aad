/* Reads the host's CPUID, and composes the CPUID of a pinned CPU.
 *
 * A pinned CPU has one core with one thread, whatever the host has, since glibc divides the last
 * cache among the threads that it finds and picks its copying thresholds from the result. */
#include "isa/host/identity.h"

#include <cpuid.h>
#include <stdio.h>
#include <string.h>

enum { EAX, EBX, ECX, EDX };
enum { LINE = 64 };
#define EXTENDED 0x80000000U
enum { LEGACY_STATE = 0x3, AVX_STATE = 0x4, AVX512_STATE = 0xe0 };

static const struct feature {
    const char *name;
    uint32_t leaf;
    uint8_t subleaf, word, bit;
    uint8_t state;  /* that the kernel must have enabled */
    bool is_advice; /* promises speed, not instructions */
} FEATURES[] = {
#define PLAIN(name, leaf, subleaf, word, bit) {name, leaf, subleaf, word, bit, 0, false},
#define AVX(name, leaf, subleaf, word, bit) {name, leaf, subleaf, word, bit, AVX_STATE, false},
#define AVX512(name, subleaf, word, bit) {name, 7, subleaf, word, bit, AVX512_STATE, false},
    /* clang-format off */
    PLAIN("pni", 1, 0, ECX, 0)        PLAIN("pclmulqdq", 1, 0, ECX, 1) PLAIN("ssse3", 1, 0, ECX, 9)
    PLAIN("cx16", 1, 0, ECX, 13)      PLAIN("sse4_1", 1, 0, ECX, 19)   PLAIN("sse4_2", 1, 0, ECX, 20)
    PLAIN("movbe", 1, 0, ECX, 22)     PLAIN("popcnt", 1, 0, ECX, 23)   PLAIN("aes", 1, 0, ECX, 25)
    PLAIN("xsave", 1, 0, ECX, 26)     PLAIN("rdrand", 1, 0, ECX, 30)   PLAIN("bmi1", 7, 0, EBX, 3)
    PLAIN("bmi2", 7, 0, EBX, 8)       PLAIN("rdseed", 7, 0, EBX, 18)   PLAIN("adx", 7, 0, EBX, 19)
    PLAIN("clflushopt", 7, 0, EBX, 23) PLAIN("clwb", 7, 0, EBX, 24)    PLAIN("sha_ni", 7, 0, EBX, 29)
    PLAIN("gfni", 7, 0, ECX, 8)       PLAIN("rdpid", 7, 0, ECX, 22)    PLAIN("movdiri", 7, 0, ECX, 27)
    PLAIN("movdir64b", 7, 0, ECX, 28) PLAIN("serialize", 7, 0, EDX, 14)
    PLAIN("xsaveopt", 13, 1, EAX, 0)  PLAIN("xsavec", 13, 1, EAX, 1)
    PLAIN("lahf_lm", EXTENDED + 1, 0, ECX, 0)       PLAIN("abm", EXTENDED + 1, 0, ECX, 5)
    PLAIN("sse4a", EXTENDED + 1, 0, ECX, 6)         PLAIN("rdtscp", EXTENDED + 1, 0, EDX, 27)
    PLAIN("3dnowprefetch", EXTENDED + 1, 0, ECX, 8)
    AVX("fma", 1, 0, ECX, 12)         AVX("avx", 1, 0, ECX, 28)        AVX("f16c", 1, 0, ECX, 29)
    AVX("avx2", 7, 0, EBX, 5)         AVX("vaes", 7, 0, ECX, 9)        AVX("vpclmulqdq", 7, 0, ECX, 10)
    AVX("avx_vnni", 7, 1, EAX, 4)     AVX("xop", EXTENDED + 1, 0, ECX, 11)
    AVX("fma4", EXTENDED + 1, 0, ECX, 16)
    AVX512("avx512f", 0, EBX, 16)     AVX512("avx512dq", 0, EBX, 17)   AVX512("avx512ifma", 0, EBX, 21)
    AVX512("avx512cd", 0, EBX, 28)    AVX512("avx512bw", 0, EBX, 30)   AVX512("avx512vl", 0, EBX, 31)
    AVX512("avx512vbmi", 0, ECX, 1)   AVX512("avx512_vbmi2", 0, ECX, 6)
    AVX512("avx512_vnni", 0, ECX, 11) AVX512("avx512_bitalg", 0, ECX, 12)
    AVX512("avx512_vpopcntdq", 0, ECX, 14)          AVX512("avx512_vp2intersect", 0, EDX, 8)
    AVX512("avx512_fp16", 0, EDX, 23)               AVX512("avx512_bf16", 1, EAX, 5)
    {"erms", 7, 0, EBX, 9, 0, true},  {"fsrm", 7, 0, EDX, 4, 0, true},
    /* clang-format on */
};
enum { FEATURE_COUNT = sizeof FEATURES / sizeof *FEATURES };
_Static_assert(FEATURE_COUNT <= 64, "a set of features is one word");

enum {
    XSAVE_BIT = 1 << 26,
    OSXSAVE_BIT = 1 << 27,
    TOPOLOGY_EXTENSIONS_BIT = 1 << 22,
    /* fpu tsc cx8 cmov clflush mmx fxsr sse sse2, and the bits that concern only a kernel */
    BASELINE_BITS = 0x078bfbff,
    SYSCALL_NX_LONG_MODE_BITS = 0x20100800,
    INVARIANT_TSC_BIT = 1 << 8,
};

const char *identity_feature_name(unsigned index) {
    return index < FEATURE_COUNT ? FEATURES[index].name : NULL;
}

/* Remembers its answers, since a hypervisor takes microseconds over each. */
static const uint32_t *ask_host(uint32_t leaf, uint32_t subleaf) {
    static struct isa_identity asked;
    static const uint32_t nothing[4];
    if (leaf & ~EXTENDED && leaf > ask_host(leaf & EXTENDED, 0)[EAX])
        return nothing;
    struct isa_answer *answer = asked.answers;
    for (; answer < asked.answers + asked.answer_count; answer++)
        if (answer->question == leaf && answer->detail == subleaf)
            return answer->words;
    *answer = (struct isa_answer){.question = leaf, .detail = subleaf};
    __cpuid_count(leaf, subleaf, answer->words[EAX], answer->words[EBX], answer->words[ECX],
                  answer->words[EDX]);
    asked.answer_count += asked.answer_count < ISA_MAX_ANSWERS - 1;
    return answer->words;
}

static uint64_t host_features(void) {
    uint32_t state = 0, high;
    if (ask_host(1, 0)[ECX] & OSXSAVE_BIT)
        __asm__("xgetbv" : "=a"(state), "=d"(high) : "c"(0));
    uint64_t features = 0;
    for (unsigned i = 0; i < FEATURE_COUNT; i++) {
        const struct feature *feature = &FEATURES[i];
        if (ask_host(feature->leaf, feature->subleaf)[feature->word] >> feature->bit & 1 &&
            (state & feature->state) == feature->state)
            features |= UINT64_C(1) << i;
    }
    return features;
}

uint64_t identity_missing_features(uint64_t features) {
    features &= ~host_features();
    for (unsigned i = 0; i < FEATURE_COUNT; i++)
        features &= ~((uint64_t)FEATURES[i].is_advice << i);
    return features;
}

static bool is_amd(const struct cpu_identity *identity) {
    return !strcmp(identity->vendor, "AuthenticAMD") || !strcmp(identity->vendor, "HygonGenuine");
}

static void read_caches(uint32_t leaf, struct cache_shape caches[CACHE_COUNT]) {
    memset(caches, 0, CACHE_COUNT * sizeof *caches);
    for (unsigned index = 0; index < 8; index++) {
        const uint32_t *words = ask_host(leaf, index);
        unsigned type = words[EAX] & 31, level = words[EAX] >> 5 & 7;
        if (!type)
            break;
        uint32_t ways = (words[EBX] >> 22) + 1;
        uint32_t set_size = ways * ((words[EBX] >> 12 & 1023) + 1) * ((words[EBX] & 4095) + 1);
        if (level >= 1 && level <= 3)
            caches[level > 1 ? level : type == 2] =
                (struct cache_shape){set_size * (words[ECX] + 1), ways};
    }
}

void identity_of_host(struct cpu_identity *identity, struct cache_shape caches[CACHE_COUNT]) {
    *identity = (struct cpu_identity){.features = host_features()};
    const uint32_t *first = ask_host(0, 0);
    memcpy(identity->vendor, (uint32_t[]){first[EBX], first[EDX], first[ECX]}, 12);

    char brand[49] = "";
    for (unsigned part = 0; part < 3; part++)
        memcpy(brand + 16 * part, ask_host(EXTENDED + 2 + part, 0), 16);
    for (size_t length = strlen(brand); length && brand[length - 1] == ' ';)
        brand[--length] = 0;
    snprintf(identity->brand, sizeof identity->brand, "%.47s", brand + strspn(brand, " "));

    uint32_t signature = ask_host(1, 0)[EAX], family = signature >> 8 & 15;
    identity->family = family + (family == 15 ? signature >> 20 & 255 : 0);
    identity->model = (signature >> 4 & 15) | (signature >> 12 & 0xf0);
    identity->stepping = signature & 15;
    cpu_set_t allowed;
    identity_enter_first_core(&allowed);
    read_caches(is_amd(identity) ? EXTENDED + 0x1d : 4, caches);
    identity_leave_first_core(&allowed);
}

bool identity_host_is_virtual(void) {
    return ask_host(1, 0)[ECX] >> 31;
}

bool identity_cores_differ(void) {
    return ask_host(7, 0)[EDX] >> 15 & 1;
}

int identity_first_core(const cpu_set_t *allowed) {
    int core = 0;
    while (core < CPU_SETSIZE - 1 && !CPU_ISSET(core, allowed))
        core++;
    return core;
}

/* Features tell generations apart better than model numbers, of which there are ever more. */
const char *identity_nearest_core(const struct cpu_identity *identity,
                                  const struct cache_shape caches[CACHE_COUNT]) {
    if (is_amd(identity))
        return identity->family >= 26                                                ? "zen5"
               : identity->family == 25 && identity_has_feature(identity, "avx512f") ? "zen4"
                                                                                     : "zen3";
    if (strcmp(identity->vendor, "GenuineIntel") != 0)
        return "x86-64-v3";
    /* Every P-core that has GFNI has a larger L1. */
    if (identity_has_feature(identity, "gfni") && caches[CACHE_L1_DATA].size == 32 << 10)
        return "gracemont";
    if (identity_has_feature(identity, "avx_vnni") || identity_has_feature(identity, "serialize") ||
        identity->family > 15)
        return "goldencove";
    return identity_has_feature(identity, "gfni") ? "icelake" : "skylake";
}

/* Returns the words of an answer, which start as zero. */
static uint32_t *answer_to(struct isa_identity *answers, uint32_t leaf, uint32_t subleaf) {
    struct isa_answer *answer = answers->answers;
    for (; answer < answers->answers + answers->answer_count; answer++)
        if (answer->question == leaf && answer->detail == subleaf)
            return answer->words;
    bool has_subleaves = leaf == 4 || leaf == 7 || leaf == 13 || leaf == EXTENDED + 0x1d;
    *answer = (struct isa_answer){leaf, subleaf, has_subleaves ? UINT32_MAX : 0, {0}};
    answers->answer_count++;
    return answer->words;
}

/* The four-bit code of the extended leaves: the largest that is no more than the ways. */
static uint32_t ways_code(uint32_t ways) {
    static const uint8_t ways_of_code[] = {0, 1, 2, 3, 4, 6, 8, 0, 16, 0, 32, 48, 64};
    uint32_t best = 1;
    for (uint32_t code = 1; code < sizeof ways_of_code; code++)
        best = ways_of_code[code] && ways_of_code[code] <= ways ? code : best;
    return best;
}

static void pin_caches(const struct cache_shape caches[CACHE_COUNT], bool amd,
                       struct isa_identity *answers) {
    for (unsigned index = 0; index < CACHE_COUNT; index++) {
        uint32_t *words = answer_to(answers, amd ? EXTENDED + 0x1d : 4, index);
        unsigned type = index < CACHE_L2 ? index + 1 : 3, level = index < CACHE_L2 ? 1 : index;
        words[EAX] = type | level << 5 | 1 << 8;
        words[EBX] = (caches[index].ways - 1) << 22 | (LINE - 1);
        words[ECX] = caches[index].size / (caches[index].ways * LINE) - 1;
        if (amd && index < CACHE_L2)
            answer_to(answers, EXTENDED + 5, 0)[ECX + index] =
                caches[index].size >> 10 << 24 | caches[index].ways << 16 | 1 << 8 | LINE;
    }
    uint32_t *outer = answer_to(answers, EXTENDED + 6, 0);
    outer[ECX] = caches[CACHE_L2].size >> 10 << 16 | ways_code(caches[CACHE_L2].ways) << 12 | LINE;
    if (amd) {
        outer[EDX] =
            caches[CACHE_L3].size >> 19 << 18 | ways_code(caches[CACHE_L3].ways) << 12 | LINE;
        answer_to(answers, EXTENDED + 1, 0)[ECX] |= TOPOLOGY_EXTENSIONS_BIT;
    } else {
        answer_to(answers, 2, 0)[EAX] = 0xff01; /* "see leaf 4" */
    }
}

/* The host's xsave does the saving, so the offsets are the host's. Those of the AVX-512 state
 * differ by vendor, and the size is then always that of Intel's format, the larger. */
static void pin_saved_state(uint64_t state, struct isa_identity *answers) {
    enum { LEGACY_SIZE = 576, AVX_END = 832, AVX512_END = 2688 };
    uint32_t *all = answer_to(answers, 13, 0), *compacted = answer_to(answers, 13, 1);
    all[EAX] = (uint32_t)state;
    all[EBX] = all[ECX] = state & AVX512_STATE ? AVX512_END
                          : state & AVX_STATE  ? AVX_END
                                               : LEGACY_SIZE;
    compacted[EBX] = LEGACY_SIZE;
    for (unsigned part = 2; part < 8; part++) {
        if (state >> part & 1) {
            memcpy(answer_to(answers, 13, part), ask_host(13, part), 16);
            compacted[EBX] += ask_host(13, part)[EAX];
        }
    }
}

void identity_pin(const struct cpu_identity *identity, const struct cache_shape caches[CACHE_COUNT],
                  struct isa_identity *answers) {
    *answers = (struct isa_identity){.state_mask = LEGACY_STATE};
    bool amd = is_amd(identity);
    uint32_t vendor[4];
    memcpy(vendor, identity->vendor, sizeof vendor);
    memcpy(answer_to(answers, 0, 0), (uint32_t[]){13, vendor[0], vendor[2], vendor[1]}, 16);
    uint32_t *extended = answer_to(answers, EXTENDED, 0);
    if (amd)
        memcpy(extended, answer_to(answers, 0, 0), 16);
    extended[EAX] = EXTENDED + (amd ? 0x1e : 8);
    for (unsigned part = 0; part < 3; part++)
        memcpy(answer_to(answers, EXTENDED + 2 + part, 0), identity->brand + 16 * part, 16);

    uint32_t family = identity->family < 15 ? identity->family : 15;
    uint32_t *basic = answer_to(answers, 1, 0);
    basic[EAX] = (identity->family - family) << 20 | identity->model >> 4 << 16 | family << 8 |
                 (identity->model & 15) << 4 | identity->stepping;
    basic[EBX] = 1 << 16 | LINE / 8 << 8;
    basic[EDX] = answers->capabilities = BASELINE_BITS;
    answer_to(answers, 7, 0)[EAX] = 1;
    answer_to(answers, EXTENDED + 1, 0)[EAX] = amd ? basic[EAX] : 0;
    answer_to(answers, EXTENDED + 1, 0)[EDX] = SYSCALL_NX_LONG_MODE_BITS;
    answer_to(answers, EXTENDED + 7, 0)[EDX] = INVARIANT_TSC_BIT;
    answer_to(answers, EXTENDED + 8, 0)[EAX] = 48 << 8 | 46; /* address widths */

    for (unsigned i = 0; i < FEATURE_COUNT; i++) {
        const struct feature *feature = &FEATURES[i];
        if (identity->features >> i & 1) {
            answer_to(answers, feature->leaf, feature->subleaf)[feature->word] |= 1U
                                                                                  << feature->bit;
            answers->state_mask |= feature->state ? feature->state | AVX_STATE : 0;
        }
    }
    if (basic[ECX] & XSAVE_BIT) {
        basic[ECX] |= OSXSAVE_BIT;
        pin_saved_state(answers->state_mask, answers);
    }
    pin_caches(caches, amd, answers);
}

const char identity_repeatable_cpu[] = "x86-64-v3";
