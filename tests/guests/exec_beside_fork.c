/* While one thread is in an exec, which fails, the children of another inherit no descriptor that
   the program did not open. */
#include "check.h"

enum { CHILDREN = 24, DESCRIPTORS = 64 };

static int is_done, exec_count;

static uint64_t open_descriptors(void) {
    uint64_t set = 0;
    for (int fd = 0; fd < DESCRIPTORS; fd++)
        set |= (uint64_t)(fcntl(fd, F_GETFD) >= 0) << fd;
    return set;
}

static void *keep_failing_to_exec(void *program) {
    static char oversized[64 * LARGEST_PAGE];
    memset(oversized, 'x', sizeof oversized - 1);
    char *arguments[] = {"name", oversized, NULL};
    while (!__atomic_load_n(&is_done, __ATOMIC_RELAXED)) {
        CHECK(execv(program, arguments) == -1 && errno == E2BIG);
        __atomic_add_fetch(&exec_count, 1, __ATOMIC_RELAXED);
    }
    return NULL;
}

static uint64_t expected;

static int compare_descriptors(void *unused) {
    return open_descriptors() != expected;
}

int main(int argc, char **argv) {
    static _Alignas(16) char stack[1 << 16];
    CHECK(argc == 1);
    expected = open_descriptors();
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, keep_failing_to_exec, argv[0]) == 0);
    while (!__atomic_load_n(&exec_count, __ATOMIC_RELAXED))
        sched_yield();
    for (int i = 0; i < CHILDREN; i++) {
        int flags = SIGCHLD | (i % 2 ? CLONE_VM | CLONE_VFORK : 0);
        CHECK(wait_status(clone(compare_descriptors, stack + sizeof stack, flags, NULL)) == 0);
    }
    __atomic_store_n(&is_done, 1, __ATOMIC_RELAXED);
    CHECK(pthread_join(thread, NULL) == 0);
    return 0;
}
