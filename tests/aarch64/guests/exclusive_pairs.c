/* Exclusive pairs of every size make progress and lose no update among threads and signals. A
   store-exclusive fails where the architecture says that it must. */
#include "tests/guests/check.h"

enum { THREADS = 3, ROUNDS = 20000 };

static struct {
    _Alignas(16) uint64_t pair[2];
    uint64_t word;
    uint32_t halves[2], lock;
    uint16_t half;
    uint8_t byte;
    uint64_t guarded;
} shared;
static volatile uint64_t ticks;

#define INCREMENT(suffix, width, place)                                                \
    asm volatile("1: ldxr" suffix " " width "16, %0; add " width "16, " width "16, 1;" \
                 "stxr" suffix " w17, " width "16, %0; cbnz w17, 1b"                   \
                 : "+Q"(place)::"x16", "x17")

#define INCREMENT_BOTH(width, place)                                                         \
    asm volatile("1: ldaxp " width "14, " width "15, %0; add " width "14, " width "14, 1;"   \
                 "add " width "15, " width "15, 2; stlxp w18, " width "14, " width "15, %0;" \
                 "cbnz w18, 1b"                                                              \
                 : "+Q"(place)::"x14", "x15", "x18")

/* A branch lies between the two halves, so they are in different blocks. */
static void take_lock(void) {
    asm volatile("1: ldaxr w0, %0; cbz w0, 2f; mov x8, 124; svc 0; b 1b;" /* sched_yield */
                 "2: stxr w0, %w1, %0; cbnz w0, 1b"
                 : "+Q"(shared.lock)
                 : "r"(1)
                 : "x0", "x8", "memory");
}

static void *work(void *unused) {
    for (int i = 0; i < ROUNDS; i++) {
        INCREMENT("", "x", shared.word);
        INCREMENT("h", "w", shared.half);
        INCREMENT("b", "w", shared.byte);
        INCREMENT_BOTH("x", shared.pair);
        INCREMENT_BOTH("w", shared.halves);
        take_lock();
        shared.guarded++;
        __atomic_store_n(&shared.lock, 0, __ATOMIC_RELEASE);
    }
    return unused;
}

static void on_tick(int number, siginfo_t *info, void *context) {
    (void)number, (void)info, (void)context;
    INCREMENT("", "x", shared.word);
    INCREMENT("", "x", ticks);
}

#define STATUS_AFTER(code)                                                                    \
    ({                                                                                        \
        uint32_t status;                                                                      \
        asm volatile(code "; stxr %w0, %2, %1" : "=&r"(status), "+Q"(cell) : "r"(9L) : "x0"); \
        status;                                                                               \
    })

static void check_failures(void) {
    uint64_t cell = 5;
    CHECK(STATUS_AFTER("ldxr x0, %1; clrex") == 1 && cell == 5);
    CHECK(STATUS_AFTER("1: ldxr x0, %1; stxr %w0, x0, %1; cbnz %w0, 1b") == 1 && cell == 5);
}

int main(void) {
    check_failures();
    on_signal(SIGALRM, on_tick, SA_RESTART);
    tick_every(2000);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, work, NULL) == 0);
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
    signal(SIGALRM, SIG_IGN);
    const uint64_t total = (uint64_t)THREADS * ROUNDS;
    CHECK(shared.word == total + ticks && shared.guarded == total);
    CHECK(shared.half == (uint16_t)total && shared.byte == (uint8_t)total);
    CHECK(shared.pair[0] == total && shared.pair[1] == 2 * total);
    CHECK(shared.halves[0] == total && shared.halves[1] == 2 * total);
    return 0;
}
