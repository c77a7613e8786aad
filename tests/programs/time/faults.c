/* Each function causes page faults in one way, and the program prints how many the kernel counted
 * in each. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAGE = 4096, PAGES = 1500, SIZE = PAGES * PAGE };

#define MEASURED __attribute__((noinline)) static void

static volatile char *inherited;

static volatile char *fresh(size_t size) {
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static inline __attribute__((always_inline)) void write_pages(volatile char *pages, size_t size) {
    for (size_t offset = 0; offset < size; offset += PAGE)
        pages[offset] = 1;
}

MEASURED stores(void) {
    write_pages(fresh(SIZE), SIZE);
}

MEASURED loads(void) {
    volatile char *pages = fresh(SIZE);
    for (size_t offset = 0; offset < SIZE; offset += PAGE)
        (void)pages[offset];
}

MEASURED loads_then_stores(void) {
    volatile char *pages = fresh(SIZE);
    for (size_t offset = 0; offset < SIZE; offset += PAGE)
        if (!pages[offset])
            pages[offset] = 1;
}

MEASURED fills(void) {
    memset((char *)fresh(SIZE), 1, SIZE);
}

/* The same few addresses come back, and the simulated caches still hold their lines. */
MEASURED remaps(void) {
    for (int round = 0; round < PAGES / 4; round++) {
        volatile char *pages = fresh(4 * PAGE);
        write_pages(pages, 4 * PAGE);
        munmap((char *)pages, 4 * PAGE);
    }
}

MEASURED discards(void) {
    volatile char *pages = fresh(SIZE / 5);
    for (int round = 0; round < 5; round++) {
        write_pages(pages, SIZE / 5);
        madvise((char *)pages, SIZE / 5, MADV_DONTNEED);
    }
}

MEASURED reads_into(void) {
    if (read(open("/dev/zero", O_RDONLY), (char *)fresh(SIZE), SIZE) != SIZE)
        exit(1);
}

MEASURED populates(void) {
    write_pages(
        mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0),
        SIZE);
}

MEASURED touches_again(void) {
    write_pages(inherited, SIZE);
}

MEASURED copies_on_write(void) {
    write_pages(inherited, SIZE - 1);
}

static void count(const char *name, void (*function)(void)) {
    struct rusage before, after;
    getrusage(RUSAGE_SELF, &before);
    function();
    getrusage(RUSAGE_SELF, &after);
    dprintf(1, "%s %ld\n", name, after.ru_minflt - before.ru_minflt);
}

#define COUNT(function) count(#function, function)

int main(void) {
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    write_pages(inherited = fresh(SIZE), SIZE);
    COUNT(stores);
    COUNT(loads);
    COUNT(loads_then_stores);
    COUNT(fills);
    COUNT(remaps);
    COUNT(discards);
    COUNT(reads_into);
    COUNT(populates);
    COUNT(touches_again);
    if (fork())
        wait(NULL);
    else
        COUNT(copies_on_write);
    return 0;
}
