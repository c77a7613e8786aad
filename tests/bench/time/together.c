/* Programs whose threads and processes wait for each other. At most two compute at once, so that
 * two cores run them as fast as many. */
#include "tests/bench/time/stopwatch.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_t start(void *(*function)(void *)) {
    pthread_t thread;
    must(pthread_create(&thread, NULL, function, NULL) == 0);
    return thread;
}

static void run_both(void *(*first)(void *), void *(*second)(void *)) {
    pthread_t threads[] = {start(first), start(second)};
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
}

PHASE static void serial(void) {
    work(100000);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void *hold_lock(void *unused) {
    for (int i = 0; i < 200; i++) {
        pthread_mutex_lock(&mutex);
        work(500);
        pthread_mutex_unlock(&mutex);
        work(50);
    }
    return unused;
}

static void *need_no_lock(void *unused) {
    work(110000);
    return unused;
}

PHASE static void contended(void) {
    run_both(hold_lock, hold_lock);
}

PHASE static void independent(void) {
    run_both(need_no_lock, need_no_lock);
}

static uint64_t locks(void) {
    TIMED(serial);
    TIMED(contended);
    TIMED(independent);
    return 0;
}

enum { ITEMS = 1000, WORKERS = 6 };

static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int queued;

static void change_queue(int blocked_at, int change) {
    pthread_mutex_lock(&mutex);
    while (queued == blocked_at)
        pthread_cond_wait(&changed, &mutex);
    queued += change;
    pthread_mutex_unlock(&mutex);
    pthread_cond_signal(&changed);
}

static void *consume(void *unused) {
    for (int i = 0; i < 2 * ITEMS; i++) {
        change_queue(0, -1);
        work(i < ITEMS ? 200 : 20);
    }
    return unused;
}

static void produce(long units) {
    for (int i = 0; i < ITEMS; i++) {
        work(units);
        change_queue(8, 1);
    }
}

PHASE static void slow_consumer(void) {
    produce(20);
}

PHASE static void slow_producer(void) {
    produce(120);
}

static uint64_t queue(void) {
    pthread_t consumer = start(consume);
    TIMED(slow_consumer);
    TIMED(slow_producer);
    TIMED(serial);
    return (uint64_t)pthread_join(consumer, NULL);
}

static sem_t jobs, results;

static void *serve(void *unused) {
    while (sem_wait(&jobs) == 0) {
        work(4000);
        sem_post(&results);
    }
    return unused;
}

static void *tick(void *unused) {
    while (usleep(10000) == 0)
        work(5);
    return unused;
}

PHASE static void hand_out_jobs(void) {
    for (int i = 0; i < 50; i++) {
        sem_post(&jobs);
        sem_wait(&results);
    }
}

PHASE static void rest(void) {
    sleep_microseconds(80000);
}

static uint64_t pool(void) {
    must(sem_init(&jobs, 0, 0) == 0 && sem_init(&results, 0, 0) == 0);
    for (int i = 0; i < WORKERS; i++)
        start(serve);
    start(tick);
    TIMED(serial);
    TIMED(hand_out_jobs);
    TIMED(rest);
    return 0;
}

PHASE static void balanced(void) {
    for (int round = 0; round < 100; round++) {
#pragma omp parallel for num_threads(2) schedule(static)
        for (int i = 0; i < 2; i++)
            work(1000);
    }
}

PHASE static void lopsided(void) {
    for (int round = 0; round < 100; round++) {
#pragma omp parallel for num_threads(2) schedule(static)
        for (int i = 0; i < 2; i++)
            work(i ? 2000 : 100);
    }
}

static uint64_t openmp(void) {
    TIMED(serial);
    TIMED(balanced);
    TIMED(lopsided);
    return 0;
}

static void await_child(void) {
    int status;
    must(wait(&status) > 0 && status == 0);
}

PHASE static void spawn_many(void) {
    for (int i = 0; i < 200; i++) {
        pid_t child;
        must(posix_spawnp(&child, "true", NULL, NULL, (char *[]){"true", NULL}, environ) == 0);
        await_child();
    }
}

PHASE static void fork_worker(void) {
    if (fork() == 0) {
        work(150000);
        _exit(0);
    }
    await_child();
}

PHASE static void await_signal(void) {
    sigset_t signals;
    int number;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    if (fork() == 0) {
        work(40000);
        sleep_microseconds(40000);
        _exit(kill(getppid(), SIGUSR1));
    }
    sigwait(&signals, &number);
    await_child();
}

static uint64_t children(void) {
    TIMED(serial);
    TIMED(spawn_many);
    TIMED(fork_worker);
    TIMED(await_signal);
    return 0;
}

static int ends[2];

/* The server works for as many units as each request asks. */
static void request(int count, long units) {
    for (int i = 0; i < count; i++)
        must(write(ends[0], &units, sizeof units) > 0 && read(ends[0], &units, sizeof units) > 0);
}

PHASE static void quick_requests(void) {
    request(10000, 0);
}

PHASE static void slow_requests(void) {
    request(100, 1500);
}

static uint64_t sockets(void) {
    must(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    if (fork() == 0) {
        close(ends[0]);
        for (long units; read(ends[1], &units, sizeof units) > 0;) {
            work(units);
            must(write(ends[1], &units, sizeof units) > 0);
        }
        _exit(0);
    }
    TIMED(serial);
    TIMED(quick_requests);
    TIMED(slow_requests);
    close(ends[0]);
    await_child();
    return 0;
}

int main(int argc, char **argv) {
    static const struct kernel programs[] = {
        {"locks", locks},       {"queue", queue},     {"pool", pool}, {"openmp", openmp},
        {"children", children}, {"sockets", sockets}, {NULL, NULL}};
    return run_named(programs, argc, argv);
}
