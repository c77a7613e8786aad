/* Finds out which Arm core the host has, and composes the ID registers of a pinned CPU.
 *
 * A CPU's family is the implementer's code in MIDR_EL1, its model is the part number, and its
 * stepping is the revision. A program learns of features from the auxiliary vector or from the ID
 * registers, so each feature has a place in both. */
#include "isa/host/identity.h"

#include "isa/aarch64/host/cores.h"

#include <dirent.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

/* System registers, by bits 20 to 5 of the instruction that reads them. */
enum {
    NO_REGISTER = 0,
    MIDR = 0xc000,
    MPIDR = 0xc005,
    PFR0 = 0xc020,
    PFR1 = 0xc021,
    ISAR0 = 0xc030,
    ISAR1 = 0xc031,
    ISAR2 = 0xc032,
    MMFR2 = 0xc03a,
    CTR = 0xd801,
};

enum { HWCAP2 = 32 }; /* added to the number of a bit in AT_HWCAP2 */

static const struct feature {
    const char *name;
    uint8_t capability;
    uint16_t id_register;
    uint8_t shift, level; /* the register's four bits there are at least this */
} FEATURES[] = {
    /* clang-format off */
    {"fp", 0, PFR0, 16, 0},        {"asimd", 1, PFR0, 20, 0},     {"aes", 3, ISAR0, 4, 1},
    {"pmull", 4, ISAR0, 4, 2},     {"sha1", 5, ISAR0, 8, 1},      {"sha2", 6, ISAR0, 12, 1},
    {"crc32", 7, ISAR0, 16, 1},    {"atomics", 8, ISAR0, 20, 2},  {"fphp", 9, PFR0, 16, 1},
    {"asimdhp", 10, PFR0, 20, 1},  {"cpuid", 11, NO_REGISTER, 0, 0},
    {"asimdrdm", 12, ISAR0, 28, 1}, {"jscvt", 13, ISAR1, 12, 1},  {"fcma", 14, ISAR1, 16, 1},
    {"lrcpc", 15, ISAR1, 20, 1},   {"dcpop", 16, ISAR1, 0, 1},    {"sha3", 17, ISAR0, 32, 1},
    {"sm3", 18, ISAR0, 36, 1},     {"sm4", 19, ISAR0, 40, 1},     {"asimddp", 20, ISAR0, 44, 1},
    {"sha512", 21, ISAR0, 12, 2},  {"asimdfhm", 23, ISAR0, 48, 1}, {"dit", 24, PFR0, 48, 1},
    {"uscat", 25, MMFR2, 32, 1},   {"ilrcpc", 26, ISAR1, 20, 2},  {"flagm", 27, ISAR0, 52, 1},
    {"ssbs", 28, PFR1, 4, 2},      {"sb", 29, ISAR1, 36, 1},      {"paca", 30, ISAR1, 8, 1},
    {"pacg", 31, ISAR1, 28, 1},
    {"dcpodp", HWCAP2 + 0, ISAR1, 0, 2},  {"flagm2", HWCAP2 + 7, ISAR0, 52, 2},
    {"frint", HWCAP2 + 8, ISAR1, 32, 1},  {"i8mm", HWCAP2 + 13, ISAR1, 52, 1},
    {"bf16", HWCAP2 + 14, ISAR1, 44, 1},  {"dgh", HWCAP2 + 15, ISAR1, 48, 1},
    {"rng", HWCAP2 + 16, ISAR0, 60, 1},   {"bti", HWCAP2 + 17, PFR1, 0, 1},
    /* clang-format on */
};
enum { FEATURE_COUNT = sizeof FEATURES / sizeof *FEATURES };
_Static_assert(FEATURE_COUNT <= 64, "a set of features is one word");

static const char *const IMPLEMENTERS[UINT8_MAX + 1] = {
    [0x41] = "ARM",       [0x42] = "Broadcom", [0x43] = "Cavium",   [0x46] = "Fujitsu",
    [0x48] = "HiSilicon", [0x4e] = "NVIDIA",   [0x51] = "Qualcomm", [0x61] = "Apple",
    [0x6d] = "Microsoft", [0xc0] = "Ampere"};

const char *identity_feature_name(unsigned index) {
    return index < FEATURE_COUNT ? FEATURES[index].name : NULL;
}

static uint64_t host_features(void) {
    uint64_t capabilities = (uint32_t)getauxval(AT_HWCAP) | getauxval(AT_HWCAP2) << HWCAP2;
    uint64_t features = 0;
    for (unsigned i = 0; i < FEATURE_COUNT; i++)
        features |= (capabilities >> FEATURES[i].capability & 1) << i;
    return features;
}

uint64_t identity_missing_features(uint64_t features) {
    return features & ~host_features();
}

static const char *name_of_implementer(uint32_t code) {
    return IMPLEMENTERS[code] ?: "Unknown";
}

/* Without /sys, the kernel answers for the core that asks. */
static uint32_t main_id_of(int core) {
    uint64_t id = cores_main_id(core);
    if (!id && getauxval(AT_HWCAP) & HWCAP_CPUID)
        __asm__ volatile("mrs %0, midr_el1" : "=r"(id));
    return (uint32_t)id;
}

void identity_of_host(struct cpu_identity *identity, struct cache_shape caches[CACHE_COUNT]) {
    static struct cpu_identity host;
    static struct cache_shape host_caches[CACHE_COUNT];
    if (!*host.vendor) {
        cpu_set_t allowed;
        int core =
            sched_getaffinity(0, sizeof allowed, &allowed) ? 0 : identity_first_core(&allowed);
        uint32_t id = main_id_of(core);
        host = (struct cpu_identity){.family = id >> 24,
                                     .model = id >> 4 & 0xfff,
                                     .stepping = id & 15,
                                     .features = host_features()};
        snprintf(host.vendor, sizeof host.vendor, "%s", name_of_implementer(id >> 24));
        snprintf(host.brand, sizeof host.brand, "%s part 0x%03x", host.vendor, host.model);
        cores_read_caches(core, host_caches);
    }
    *identity = host;
    memcpy(caches, host_caches, sizeof host_caches);
}

static bool has_entries(const char *path) {
    DIR *folder = opendir(path);
    bool has_one = false;
    for (const struct dirent *entry; folder && !has_one && (entry = readdir(folder));)
        has_one = entry->d_name[0] != '.';
    if (folder)
        closedir(folder);
    return has_one;
}

/* No register tells a program this, so it goes by the devices that only hypervisors provide. */
bool identity_host_is_virtual(void) {
    return has_entries("/sys/bus/virtio/devices") || has_entries("/sys/bus/vmbus/devices") ||
           access("/sys/hypervisor/type", F_OK) == 0;
}

/* Features tell generations apart better than part numbers, of which there are ever more. */
const char *identity_nearest_core(const struct cpu_identity *identity,
                                  const struct cache_shape caches[CACHE_COUNT]) {
    enum { ORYON = 1 }; /* Qualcomm's own core, which is as wide as Apple's */
    (void)caches;
    if (!strcmp(identity->vendor, "Apple") ||
        (!strcmp(identity->vendor, "Qualcomm") && identity->model == ORYON))
        return "apple-m1";
    return identity_has_feature(identity, "i8mm")      ? "neoverse-v2"
           : identity_has_feature(identity, "atomics") ? "neoverse-n1"
                                                       : "armv8-a";
}

/* The register is among the answers already. */
static void raise_field(struct isa_identity *answers, uint32_t id_register, unsigned shift,
                        uint32_t level) {
    struct isa_answer *answer = answers->answers;
    while (answer->question != id_register)
        answer++;
    uint32_t *half = &answer->words[shift / 32], old = *half >> shift % 32 & 15;
    *half += level > old ? (level - old) << shift % 32 : 0;
}

void identity_pin(const struct cpu_identity *identity, const struct cache_shape caches[CACHE_COUNT],
                  struct isa_identity *answers) {
    static const uint32_t USES_ID_REGISTERS = 0xf0000, ONLY_CORE = 0x80000000;
    static const uint32_t LINES_OF_64_BYTES = 0x8444c004, ONLY_64_BIT_MODES = 0x11;
    (void)caches;
    uint32_t main_id =
        identity->family << 24 | USES_ID_REGISTERS | identity->model << 4 | identity->stepping;
    *answers = (struct isa_identity){.answer_count = 9,
                                     .answers = {{.question = MIDR, .words = {main_id}},
                                                 {.question = MPIDR, .words = {ONLY_CORE}},
                                                 {.question = CTR, .words = {LINES_OF_64_BYTES}},
                                                 {.question = PFR0, .words = {ONLY_64_BIT_MODES}},
                                                 {.question = PFR1},
                                                 {.question = ISAR0},
                                                 {.question = ISAR1},
                                                 {.question = ISAR2},
                                                 {.question = MMFR2}}};
    uint64_t capabilities = 0;
    for (unsigned i = 0; i < FEATURE_COUNT; i++) {
        const struct feature *feature = &FEATURES[i];
        if (!(identity->features >> i & 1))
            continue;
        capabilities |= UINT64_C(1) << feature->capability;
        if (feature->id_register)
            raise_field(answers, feature->id_register, feature->shift, feature->level);
    }
    answers->capabilities = (uint32_t)capabilities;
    answers->more_capabilities = capabilities >> HWCAP2;
}

const char identity_repeatable_cpu[] = "armv8-a";
