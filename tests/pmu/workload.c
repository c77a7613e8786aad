/* Work whose counts and hot spots are known, for stat and record. */
#include "tests/pmu/pmu.h"

#include <sys/prctl.h>
#include <sys/resource.h>

#define NOINLINE __attribute__((noinline))

enum { MILLION = 1000000, SLOTS = 1 << 22 };

static uint64_t table[SLOTS]; /* 32 MiB: no cache below the last holds it */

/* The empty statements keep the calls from becoming jumps. */
static NOINLINE void leaf(uint64_t rounds) {
    spin(rounds);
}

static NOINLINE void three_quarters(void) {
    leaf(3 * MILLION);
    __asm__ volatile("");
}

static NOINLINE void one_quarter(void) {
    leaf(MILLION);
    __asm__ volatile("");
}

static void stacks(void) {
    three_quarters();
    one_quarter();
    __asm__ volatile("");
}

static void *worker(void *name) {
    prctl(PR_SET_NAME, name);
    leaf(*(char *)name == 'b' ? 5 * MILLION : MILLION);
    return NULL;
}

static void threads(void) {
    char *names[] = {"busy", "idle,\033[2J\"", "last"};
    pthread_t ids[3];
    for (int i = 0; i < 3; i++)
        CHECK(pthread_create(&ids[i], NULL, worker, names[i]) == 0 &&
              (i || !pthread_join(*ids, NULL)));
    CHECK(pthread_join(ids[1], NULL) == 0 && pthread_join(ids[2], NULL) == 0);
}

static void no_descriptors(void) {
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0}) == 0);
    threads();
}

static NOINLINE void chase(void) {
    uint64_t at = 0;
    for (uint64_t i = 0; i < SLOTS; i += 8)
        table[i] = (i * 1664525 + 8 * UINT64_C(1013904223)) % SLOTS;
    for (int i = 0; i < 200000; i++)
        at = ((volatile uint64_t *)table)[at];
}

static NOINLINE void mix(void) {
    uint64_t rounds = MILLION;
#ifdef __x86_64__
    __asm__ volatile("1: addsd %%xmm0, %%xmm1; mulpd %%xmm0, %%xmm2; paddd %%xmm0, %%xmm3\n"
                     "lock incq %1; dec %0; jnz 1b"
                     : "+r"(rounds), "+m"(*table)
                     :
                     : "xmm1", "xmm2", "xmm3", "cc");
#else
    __asm__ volatile(".arch_extension lse\n"
                     "1: fadd d1, d1, d0; fmul v2.2d, v2.2d, v0.2d; add v3.4s, v3.4s, v0.4s\n"
                     "stadd %0, %1; subs %0, %0, #1; b.ne 1b"
                     : "+r"(rounds), "+Q"(*table)
                     :
                     : "v1", "v2", "v3", "cc");
#endif
}

/* Does ten million instructions for each byte of input, and answers each with a line. */
static void serve(void) {
    char byte;
    do
        CHECK(write(1, "\n", 1) == 1);
    while (read(0, &byte, 1) == 1 && (leaf(5 * MILLION), 1));
}

static void killed(void) {
    stacks();
    raise(SIGKILL);
}

static void for_ever(void) {
    for (;;)
        stacks();
}

int main(int argc, char **argv) {
    static const struct named_check checks[] = {
        {"stacks", stacks},   {"no-descriptors", no_descriptors},
        {"threads", threads}, {"chase", chase},
        {"mix", mix},         {"serve", serve},
        {"killed", killed},   {"for-ever", for_ever},
        {NULL, NULL}};
    return run_named(checks, argv[argc - 1]);
}
