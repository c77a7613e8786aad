/* The atomic instructions of Armv8.1 work with the registers that generated code steals, in every
   field and as pairs, and lose no update among threads. */
#include "tests/guests/check.h"

#include <sys/auxv.h>

asm(".arch_extension lse");

enum { THREADS = 3, ROUNDS = 20000 };

static _Alignas(16) uint64_t pair[2], sum, highest;

/* x14 and x15 hold what is expected, x16 and x17 what is new, and x18 the address. */
static void increment_pair(void) {
    asm volatile("   mov x18, %0; ldp x14, x15, [x18];"
                 "1: mov x0, x14; mov x1, x15; add x16, x14, 1; add x17, x15, 3;"
                 "   caspal x14, x15, x16, x17, [x18];"
                 "   cmp x0, x14; ccmp x1, x15, 0, eq; b.ne 1b" ::"r"(pair)
                 : "x0", "x1", "x14", "x15", "x16", "x17", "x18", "cc", "memory");
}

static void *work(void *unused) {
    for (uint64_t i = 1; i <= ROUNDS; i++) {
        increment_pair();
        asm volatile("mov x16, %0; mov x17, 2; ldaddal x17, x17, [x16];"
                     "mov x15, %1; mov x18, %2; stumax x18, [x15]" ::"r"(&sum),
                     "r"(&highest), "r"(i)
                     : "x15", "x16", "x17", "x18", "memory");
    }
    return unused;
}

/* Only one register of the pair x18, x19 is stolen. */
static void check_split_pair(void) {
    _Alignas(16) uint64_t cell[2] = {1, 2}, seen[2] = {0};
    asm volatile("mov x18, 1; mov x19, 7; casp x18, x19, x0, x1, [%0]; stp x18, x19, [%1];"
                 "mov x0, 8; mov x1, 9; casp x18, x19, x0, x1, [%0]" ::"r"(cell),
                 "r"(seen)
                 : "x0", "x1", "x18", "x19", "memory");
    CHECK(seen[0] == 1 && seen[1] == 2 && cell[0] == 8 && cell[1] == 9);
}

int main(void) {
    REQUIRE(getauxval(AT_HWCAP) & HWCAP_ATOMICS);
    check_split_pair();
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, work, NULL) == 0);
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
    const uint64_t total = (uint64_t)THREADS * ROUNDS;
    CHECK(pair[0] == total && pair[1] == 3 * total && sum == 2 * total && highest == ROUNDS);
    return 0;
}
