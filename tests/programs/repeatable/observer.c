/* Prints, as "name value" lines, all that would normally tell one run from another. */
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/times.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "tests/guests/processor.h"

#ifdef __x86_64__
#include <x86intrin.h>
#endif

static void show(const char *name, unsigned long long value) {
    printf("%s %llu\n", name, value);
    fflush(stdout);
}

static void show_random(const char *name) {
    unsigned long long value = 0;
    show(name, getrandom(&value, sizeof value, 0) == sizeof value ? value : 0);
}

static void show_clock(const char *name, clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    show(name, now.tv_sec * 1000000000ULL + now.tv_nsec);
}

static char *map(void *hint, size_t size) {
    return mmap(hint, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void show_addresses(char **argv) {
    show("address:code", (size_t)show);
    show("address:library", (size_t)stdout);
    show("address:stack", (size_t)__builtin_frame_address(0));
    show("address:argument", (size_t)argv[0]);
    show("address:heap", (size_t)sbrk(0));
    char *first = map(NULL, 1 << 20), *second = map(NULL, 1 << 20);
    second[5] = 42;
    show("address:mapping", (size_t)second);
    char *moved = mremap(second, 1 << 20, 3 << 20, MREMAP_MAYMOVE);
    show("address:moved", moved[5] == 42 ? (size_t)moved : 0);
    show("address:refused-hint", (size_t)map(first, 1 << 20));
    show("address:large-file",
         (size_t)mmap(NULL, 5 << 20, PROT_READ, MAP_PRIVATE, open(argv[0], O_RDONLY), 0));
    munmap(first, 1 << 20);
    show("address:reused", (size_t)map(NULL, 1 << 19));
}

static void show_randomness(void) {
    unsigned long long words[2] = {0};
    memcpy(words, (void *)getauxval(AT_RANDOM), sizeof words);
    show("random:auxv", words[1]);
    show_random("random:getrandom");
    int fd = dup(open("/dev/urandom", O_RDONLY));
    show("random:read", read(fd, words, sizeof words) > 0 ? words[1] : 0);
    struct iovec parts[] = {{words, 3}, {words + 1, 8}};
    show("random:readv", readv(fd, parts, 2) > 0 ? words[1] : 0);
#ifdef __x86_64__
    show("random:rdrand", _rdrand64_step(words) ? words[0] : 0);
#endif
}

static void show_times(void) {
    struct timeval date;
    struct rusage usage;
    struct tms ticks;
    unsigned cpu;
    show_clock("time:date", CLOCK_REALTIME);
    show_clock("time:monotonic", CLOCK_MONOTONIC);
    show_clock("time:process", CLOCK_PROCESS_CPUTIME_ID);
    show_clock("time:thread", CLOCK_THREAD_CPUTIME_ID);
    gettimeofday(&date, NULL);
    show("time:gettimeofday", date.tv_sec * 1000000ULL + date.tv_usec);
    show("time:time", time(NULL));
    getrusage(RUSAGE_SELF, &usage);
    show("time:usage", usage.ru_utime.tv_usec + usage.ru_minflt);
    show("time:times", times(&ticks));
    show("time:counter", read_counter());
#ifdef __x86_64__
    show("time:counter-again", __rdtscp(&cpu));
#else
    cpu = 0;
    show("time:counter-again", read_counter());
#endif
    show("cpu", cpu + sched_getcpu());
}

int main(int argc, char **argv) {
    if (argc > 1) {
        show_random("random:after-exec");
        show_clock("time:after-exec", CLOCK_MONOTONIC);
        return 0;
    }
    show_addresses(argv);
    show_randomness();
    show_times();
    for (int i = 0; i < 2; i++) {
        if (fork() == 0) {
            show_random(i ? "random:second-child" : "random:first-child");
            return 0;
        }
        wait(NULL);
    }
    show_random("random:parent");
    execl(argv[0], argv[0], "again", NULL);
    return 1;
}
