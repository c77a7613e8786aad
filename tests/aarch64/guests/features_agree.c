/* The auxiliary vector, the ID registers and prctl tell one story about the processor, and each
   feature that they announce works. */
#include "tests/guests/check.h"

#include <asm/hwcap.h>
#include <sys/auxv.h>
#include <sys/prctl.h>

#define READ(name)                                   \
    ({                                               \
        uint64_t value;                              \
        asm volatile("mrs %0, " name : "=r"(value)); \
        value;                                       \
    })
#define LEVEL(name, shift) (READ(name) >> (shift)&15)
#define HAS(feature) !!(getauxval(AT_HWCAP) & HWCAP_##feature)
#define HAS2(feature) !!(getauxval(AT_HWCAP2) & HWCAP2_##feature)

/* The instruction may change x0, x1 and v0, and x2 points to memory. */
#define TRY(is_announced, word)                                     \
    do {                                                            \
        static uint64_t memory[2];                                  \
        if (is_announced)                                           \
            asm volatile("mov x2, %0; .inst " #word ::"r"(memory)   \
                         : "x0", "x1", "x2", "v0", "cc", "memory"); \
    } while (0)

int main(void) {
    REQUIRE(HAS(CPUID));
    CHECK(getauxval(AT_PAGESZ) == (unsigned long)PAGE && READ("midr_el1") != 0);
    CHECK(HAS(SVE) == (LEVEL("id_aa64pfr0_el1", 32) > 0));
    CHECK(HAS(SVE) == (prctl(PR_SVE_GET_VL) >= 0));
    CHECK(HAS2(MTE) == (LEVEL("id_aa64pfr1_el1", 8) > 1));
    CHECK(HAS2(SME) == (LEVEL("id_aa64pfr1_el1", 24) > 0));
    CHECK(HAS2(BTI) == (LEVEL("id_aa64pfr1_el1", 0) > 0));
    CHECK(HAS(AES) == (LEVEL("id_aa64isar0_el1", 4) > 0));
    CHECK(HAS(CRC32) == (LEVEL("id_aa64isar0_el1", 16) > 0));
    CHECK(HAS(ATOMICS) == (LEVEL("id_aa64isar0_el1", 20) > 1));
    CHECK(HAS(ASIMDDP) == (LEVEL("id_aa64isar0_el1", 44) > 0));
    CHECK(HAS2(RNG) == (LEVEL("id_aa64isar0_el1", 60) > 0));
    CHECK(HAS(LRCPC) == (LEVEL("id_aa64isar1_el1", 20) > 0));
    CHECK(HAS2(I8MM) == (LEVEL("id_aa64isar1_el1", 52) > 0));
    CHECK(HAS(PACA) == (LEVEL("id_aa64isar1_el1", 4) || LEVEL("id_aa64isar1_el1", 8) ||
                        LEVEL("s3_0_c0_c6_2", 12)));

    TRY(HAS(AES), 0x4e284800);      /* aese */
    TRY(HAS(SHA2), 0x5e004000);     /* sha256h */
    TRY(HAS(CRC32), 0x9ac14c00);    /* crc32x */
    TRY(HAS(ATOMICS), 0xf8210040);  /* ldadd */
    TRY(HAS(FPHP), 0x1ee02800);     /* fadd of halves */
    TRY(HAS(ASIMDRDM), 0x6e808400); /* sqrdmlah */
    TRY(HAS(JSCVT), 0x1e7e0000);    /* fjcvtzs */
    TRY(HAS(FCMA), 0x6e80c400);     /* fcmla */
    TRY(HAS(LRCPC), 0xf8bfc040);    /* ldapr */
    TRY(HAS(ILRCPC), 0xd9400040);   /* ldapur */
    TRY(HAS(SHA3), 0xce000000);     /* eor3 */
    TRY(HAS(SM4), 0xcec08400);      /* sm4e */
    TRY(HAS(ASIMDDP), 0x4e809400);  /* sdot */
    TRY(HAS(FLAGM), 0xd500401f);    /* cfinv */
    TRY(HAS(SB), 0xd50330ff);       /* sb */
    TRY(HAS(DIT), 0xd53b42a0);      /* mrs of DIT */
    TRY(HAS(PACG), 0x9ac13000);     /* pacga */
    TRY(HAS(SVE), 0x04e0e3e0);      /* cntd */
    TRY(HAS2(FLAGM2), 0xd500405f);  /* axflag */
    TRY(HAS2(FRINT), 0x1e284000);   /* frint32z */
    TRY(HAS2(I8MM), 0x4e80a400);    /* smmla */
    TRY(HAS2(BF16), 0x6e40fc00);    /* bfdot */
    TRY(HAS2(RNG), 0xd53b2400);     /* mrs of RNDR */

    /* The counter keeps step with the clock, and `dc zva` clears as much as it says. */
    uint64_t start = READ("cntvct_el0"), frequency = READ("cntfrq_el0");
    usleep(20000);
    CHECK((READ("cntvct_el0") - start) * 1000 / frequency - 19 < 20000);
    uint64_t zeroing = READ("dczid_el0");
    unsigned char *page = memset(map_pages(1, PROT_READ | PROT_WRITE), 1, PAGE);
    if (zeroing < 16) {
        asm volatile("dc zva, %0" : : "r"(page) : "memory");
        CHECK(memchr(page, 1, PAGE) == page + (4 << zeroing));
    }
    return 0;
}
