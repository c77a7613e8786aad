/* mlockall locks the program's own memory, within an ordinary limit, and threads and fork go on. */
#include "check.h"

#include <sys/resource.h>
#include <sys/shm.h>

enum { LIMIT = 8 << 20 };

static int is_resident(void *page) {
    unsigned char resident;
    CHECK(mincore(page, PAGE, &resident) == 0);
    return resident & 1;
}

/* Only locked pages refuse this. */
static int is_locked(void *page) {
    return msync(page, PAGE, MS_INVALIDATE) == -1 && errno == EBUSY;
}

static void *nothing(void *unused) {
    return unused;
}

static void start_thread_and_child(void) {
    pthread_t thread;
    pthread_attr_t small;
    CHECK(pthread_attr_init(&small) == 0 &&
          pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN + (1 << 15)) == 0);
    CHECK(pthread_create(&thread, &small, nothing, NULL) == 0 && pthread_join(thread, NULL) == 0);
    pid_t child = fork();
    if (child == 0)
        _exit(is_locked(map_pages(1, PROT_WRITE)));
    CHECK(wait_status(child) == 0);
}

static int limit_binds(void) {
    return mmap(NULL, LIMIT + PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED &&
           errno == EAGAIN;
}

int main(void) {
    REQUIRE(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){LIMIT, LIMIT}) == 0);
    REQUIRE(getuid() != 0 || setuid(65534) == 0); /* root has no such limit */
    CHECK(mlockall(MCL_ONFAULT) == -1 && errno == EINVAL);
    unsigned char *early = map_pages(1, PROT_WRITE), *large = map_pages(LIMIT / PAGE, PROT_NONE);
    CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == -1 && errno == ENOMEM && !is_locked(early));
    CHECK(!is_locked(map_pages(1, PROT_WRITE)) && munmap(large, LIMIT) == 0);

    CHECK(mlockall(MCL_FUTURE) == 0 && !is_locked(early) && limit_binds());
    unsigned char *page = map_pages(1, PROT_WRITE);
    CHECK(is_locked(page) && is_resident(page));
    char *heap = sbrk(2 * PAGE);
    CHECK(is_locked(heap + PAGE - (uintptr_t)heap % PAGE));
    int segment = shmget(IPC_PRIVATE, PAGE, 0600);
    void *shared = shmat(segment, NULL, 0);
    CHECK(shmctl(segment, IPC_RMID, NULL) == 0 && is_locked(shared));
    start_thread_and_child();

    CHECK(mlockall(MCL_FUTURE | MCL_ONFAULT) == 0 && limit_binds());
    page = map_pages(1, PROT_WRITE);
    CHECK(is_locked(page) && !is_resident(page));

    CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0 && is_locked(early) && is_resident(early));
    start_thread_and_child();
    CHECK(munlockall() == 0 && !is_locked(early) && !is_locked(map_pages(1, PROT_WRITE)));
    return 0;
}
