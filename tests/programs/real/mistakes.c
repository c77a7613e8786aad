/* mistakes KIND: makes one for a sanitizer to find, or with "none" only starts a thread. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char *volatile block;
static volatile int contested;
static atomic_int arrived, finished;

/* ThreadSanitizer can miss accesses that truly coincide. So the threads take turns, in a relaxed
 * order that it does not count as synchronisation. */
static void *contest(void *argument) {
    int turn = atomic_fetch_add_explicit(&arrived, 1, memory_order_relaxed);
    while (atomic_load_explicit(&finished, memory_order_relaxed) < turn)
        sched_yield();
    contested++;
    atomic_fetch_add_explicit(&finished, 1, memory_order_relaxed);
    return argument;
}

static void *lose_block(void *argument) {
    block = malloc(24);
    block = NULL;
    return argument;
}

int main(int argc, char **argv) {
    const char *kind = argc > 1 ? argv[1] : "none";
    pthread_t threads[2];
    int count = strcmp(kind, "race") ? 1 : 2;
    for (int i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, strcmp(kind, "leak") ? contest : lose_block, NULL);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    block = malloc(8);
    block[strcmp(kind, "overflow") ? 0 : 8] = 1;
    free(block);
    puts(kind);
    return 0;
}
