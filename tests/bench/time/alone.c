/* Programs with one thread, which sleep, make system calls, use files and fault. */
#include "tests/bench/time/stopwatch.h"

#include <fcntl.h>
#include <poll.h>
#include <search.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

enum { PAGE = 4096, MEGABYTE = 1 << 20, FILE_MEGABYTES = 96 };

static char buffer[MEGABYTE];

PHASE static void compute(void) {
    work(120000);
}

PHASE static void sleep_once(void) {
    sleep_microseconds(150000);
}

PHASE static void sleep_often(void) {
    for (int i = 0; i < 500; i++)
        sleep_microseconds(100);
}

PHASE static void time_out(void) {
    int ends[2];
    must(pipe(ends) == 0 && poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, 60) == 0);
}

static void ignore(int number) {
    (void)number;
}

PHASE static void await_alarm(void) {
    signal(SIGALRM, ignore);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 80000}, {0, 80000}}, NULL);
    pause();
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

static uint64_t sleeps(void) {
    TIMED(compute);
    TIMED(sleep_once);
    TIMED(sleep_often);
    TIMED(time_out);
    TIMED(await_alarm);
    return 0;
}

PHASE static void ask_parent(void) {
    for (int i = 0; i < 800000; i++)
        getppid();
}

PHASE static void look_up_paths(void) {
    struct stat status;
    for (int i = 0; i < 200000; i++)
        must(stat("/usr/lib/../bin/env", &status) == 0);
}

PHASE static void open_and_close(void) {
    for (int i = 0; i < 100000; i++)
        must(close(open("/dev/null", O_RDONLY)) == 0);
}

PHASE static void raise_signals(void) {
    signal(SIGUSR1, ignore);
    for (int i = 0; i < 50000; i++)
        raise(SIGUSR1);
}

static uint64_t calls(void) {
    TIMED(compute);
    TIMED(ask_parent);
    TIMED(look_up_paths);
    TIMED(open_and_close);
    TIMED(raise_signals);
    return 0;
}

static int file;

static void open_new_file(void) {
    file = open("data", O_RDWR | O_CREAT | O_EXCL, 0600);
    must(file >= 0 && unlink("data") == 0);
}

PHASE static void write_large(void) {
    for (int i = 0; i < FILE_MEGABYTES; i++)
        must(write(file, buffer, MEGABYTE) == MEGABYTE);
}

PHASE static void write_small(void) {
    for (int i = 0; i < 200000; i++)
        must(write(file, buffer, 20) == 20);
}

PHASE static void read_back(void) {
    for (off_t i = 0; i < 300000; i++)
        must(pread(file, buffer, PAGE, i * PAGE % ((off_t)FILE_MEGABYTES * MEGABYTE)) == PAGE);
}

static uint64_t files(void) {
    open_new_file();
    TIMED(compute);
    TIMED(write_large);
    TIMED(write_small);
    TIMED(read_back);
    return (uint64_t)close(file);
}

PHASE static void commit_often(void) {
    for (int i = 0; i < 100; i++)
        must(write(file, buffer, PAGE) == PAGE && fsync(file) == 0);
}

PHASE static void flush_once(void) {
    must(fsync(file) == 0);
}

static uint64_t syncs(void) {
    open_new_file();
    TIMED(compute);
    TIMED(commit_often);
    TIMED(write_large);
    TIMED(flush_once);
    return (uint64_t)close(file);
}

static void touch(volatile char *memory, size_t size) {
    for (size_t i = 0; i < size; i += PAGE)
        memory[i] = 1;
}

PHASE static void big_buffers(void) {
    const size_t size = (size_t)40 * MEGABYTE;
    for (int i = 0; i < 16; i++) {
        char *memory = allocate(size);
        touch(memory, size);
        free(memory);
    }
}

static int compare_keys(const void *a, const void *b) {
    return strcmp(a, b);
}

PHASE static void small_nodes(void) {
    void *tree = NULL;
    for (int i = 0; i < 250000; i++) {
        char *key = allocate(40);
        snprintf(key, 40, "%u", next_random());
        tsearch(key, &tree, compare_keys);
    }
}

static uint64_t faults(void) {
    TIMED(compute);
    TIMED(big_buffers);
    TIMED(small_nodes);
    return 0;
}

static char *map_file(int sharing) {
    char *memory =
        mmap(NULL, (size_t)FILE_MEGABYTES * MEGABYTE, PROT_READ | PROT_WRITE, sharing, file, 0);
    must(memory != MAP_FAILED);
    return memory;
}

PHASE static void read_mapped(void) {
    const size_t size = (size_t)FILE_MEGABYTES * MEGABYTE;
    for (int round = 0; round < 30; round++) {
        char *memory = map_file(MAP_SHARED);
        for (size_t i = 0; i < size; i += PAGE)
            (void)((volatile char *)memory)[i];
        munmap(memory, size);
    }
}

PHASE static void copy_on_write(void) {
    const size_t size = (size_t)FILE_MEGABYTES * MEGABYTE;
    for (int round = 0; round < 3; round++) {
        char *memory = map_file(MAP_PRIVATE);
        touch(memory, size);
        munmap(memory, size);
    }
}

static uint64_t mappings(void) {
    open_new_file();
    TIMED(compute);
    TIMED(write_large);
    TIMED(read_mapped);
    TIMED(copy_on_write);
    return (uint64_t)close(file);
}

int main(int argc, char **argv) {
    static const struct kernel programs[] = {
        {"sleeps", sleeps}, {"calls", calls},       {"files", files}, {"syncs", syncs},
        {"faults", faults}, {"mappings", mappings}, {NULL, NULL}};
    return run_named(programs, argc, argv);
}
