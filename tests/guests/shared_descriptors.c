/* Whoever shares a table of descriptors sees only the program's own in it, while another thread or
   process forks, execs or exits. An exec beside other threads keeps what belongs to its thread. */
#include "check.h"

#include <sys/prctl.h>

enum { FIRST_FREE = 3, LOCKED = 9 };

static int is_done;
static char *program;

static void *expect_lowest(void *unused) {
    while (!__atomic_load_n(&is_done, __ATOMIC_RELAXED)) {
        CHECK(dup(2) == FIRST_FREE && fcntl(FIRST_FREE + 1, F_GETFD) == -1);
        CHECK(close(FIRST_FREE) == 0);
    }
    return unused;
}

static void fork_and_exec_beside_a_thread(void) {
    static char oversized[64 * LARGEST_PAGE];
    memset(oversized, 'x', sizeof oversized - 1);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, expect_lowest, NULL) == 0);
    for (int i = 0; i < 6; i++) {
        CHECK(execl(program, "name", oversized, NULL) == -1 && errno == E2BIG);
        pid_t child = fork();
        if (child == 0)
            _exit(0);
        CHECK(wait_status(child) == 0);
    }
    __atomic_store_n(&is_done, 1, __ATOMIC_RELAXED);
    CHECK(pthread_join(thread, NULL) == 0);
}

static int run_again(void *task) {
    return execl(program, program, task, NULL);
}

static void exec_in_a_process_that_shares(int flags) {
    static _Alignas(16) char stack[1 << 16];
    pid_t child = clone(run_again, stack + sizeof stack, flags | CLONE_FILES | SIGCHLD, "nothing");
    CHECK(wait_status(child) == 0);
    for (int fd = FIRST_FREE; fd < 32; fd++)
        CHECK(fcntl(fd, F_GETFD) == -1);
}

static void *idle(void *unused) {
    pause();
    return unused;
}

/* Sets up the thing that the task names, or after the exec checks that it is still there. */
static void keep(const char *task, int has_run) {
    struct flock lock = {.l_type = F_WRLCK};
    sigset_t set;
    int number = 0;
    if (!strcmp(task, "lock") && has_run) {
        CHECK(fcntl(LOCKED, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_WRLCK);
    } else if (!strcmp(task, "lock")) {
        CHECK(dup2(memfd_create("locked", 0), LOCKED) == LOCKED && !fcntl(LOCKED, F_SETLK, &lock));
    } else if (!strcmp(task, "pending") && has_run) {
        CHECK(sigpending(&set) == 0 && sigismember(&set, SIGUSR1));
    } else if (!strcmp(task, "pending")) {
        CHECK(!sigemptyset(&set) && !sigaddset(&set, SIGUSR1));
        CHECK(sigprocmask(SIG_BLOCK, &set, NULL) == 0 && raise(SIGUSR1) == 0);
    } else if (!strcmp(task, "death")) {
        CHECK(has_run ? !prctl(PR_GET_PDEATHSIG, &number) && number == SIGTERM
                      : !prctl(PR_SET_PDEATHSIG, SIGTERM));
    }
}

static void exec_beside_a_thread(char *task) {
    pid_t child = fork();
    if (child == 0) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, idle, NULL) == 0);
        keep(task, 0);
        _exit(run_again(task));
    }
    CHECK(wait_status(child) == 0);
}

int main(int argc, char **argv) {
    program = argv[0];
    if (argc > 1) {
        CHECK(getpid() == gettid());
        keep(argv[1], 1);
        return 0;
    }
    closefrom(FIRST_FREE);
    fork_and_exec_beside_a_thread();
    exec_beside_a_thread("nothing");
    exec_beside_a_thread("lock");
    exec_beside_a_thread("pending");
    exec_beside_a_thread("death");
    exec_in_a_process_that_shares(0);
    exec_in_a_process_that_shares(CLONE_VM | CLONE_VFORK);
    /* The same holds while the process exits. */
    pthread_t thread;
    is_done = 0;
    CHECK(pthread_create(&thread, NULL, expect_lowest, NULL) == 0 && usleep(10000) == 0);
    return 0;
}
