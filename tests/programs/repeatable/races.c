/* Threads that race, or wait for each other by spinning. It prints what depends on their order.
 * The first argument says how they meet (race, serial, pause, yield, condition or bare), and the
 * second how often. */
#include "tests/guests/check.h"

#include "tests/guests/processor.h"
#include <sched.h>

static volatile unsigned long total, ball;
static unsigned long rounds;
static char way;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t change = PTHREAD_COND_INITIALIZER;

static __attribute__((noinline)) unsigned long step(unsigned long value, unsigned long own) {
    return value & 4 ? value * 3 + own : value + (value >> 7) + 1;
}

/* A turn that ends one block sooner or later gives another total. */
static void *race(void *own) {
    for (unsigned long i = 0; i < rounds; i++)
        total = step(total, (uintptr_t)own);
    return NULL;
}

static void *play(void *own) {
    for (unsigned long mine = (uintptr_t)own; mine < rounds; mine += 2) {
        if (way == 'c')
            pthread_mutex_lock(&lock);
        while (ball != mine) {
            if (way == 'p')
                spin_pause(), total++;
            else if (way == 'y')
                sched_yield();
            else if (way == 'c')
                pthread_cond_wait(&change, &lock);
        }
        ball++;
        if (way == 'c')
            pthread_cond_signal(&change), pthread_mutex_unlock(&lock);
    }
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t threads[2];
    CHECK(argc == 3);
    way = argv[1][0];
    rounds = atol(argv[2]);
    if (way == 's') {
        race((void *)0), race((void *)1);
        return printf("%lu %lu\n", total, ball) < 0;
    }
    for (uintptr_t i = 0; i < 2; i++)
        CHECK(!pthread_create(&threads[i], NULL, way == 'r' ? race : play, (void *)i));
    for (int i = 0; i < 2; i++)
        CHECK(!pthread_join(threads[i], NULL));
    printf("%lu %lu\n", total, ball);
}
