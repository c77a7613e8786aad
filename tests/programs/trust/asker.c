/* Makes a runtime use each kind of request on its channel: fork, exec, a counter and a dump.
 *
 *     asker [landlock]
 *
 * It prints "ready", waits for a line of input, and then prints what worked. With the argument it
 * first confines itself as xz does, so that it cannot connect to abstract sockets. */
#include "tests/guests/check.h"

#include <linux/perf_event.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <valgrind/callgrind.h>

#define WORK(name)                                \
    __attribute__((noinline)) void name(void) {   \
        for (volatile int i = 0; i < 1000; i++) { \
        }                                         \
    }
WORK(before_dump)
WORK(in_child)
WORK(after_exec)

static void confine(void) {
    enum { CREATE_RULESET = 444, RESTRICT_SELF = 446, ABSTRACT_SOCKETS = 1, SIGNALS = 2 };
    uint64_t handled[] = {0, 0, ABSTRACT_SOCKETS | SIGNALS};
    long rules = syscall(CREATE_RULESET, handled, sizeof handled, 0);
    REQUIRE(rules >= 0);
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(syscall(RESTRICT_SELF, rules, 0) == 0);
}

static int open_counter(void) {
    struct perf_event_attr attr = {.size = sizeof attr,
                                   .type = PERF_TYPE_HARDWARE,
                                   .config = PERF_COUNT_HW_INSTRUCTIONS,
                                   .exclude_kernel = 1};
    return (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
}

static const char *state_of(int counter) {
    uint64_t count = 0;
    return read(counter, &count, sizeof count) == sizeof count && count ? "counts" : "is dead";
}

int main(int count, char **arguments) {
    setvbuf(stdout, NULL, _IONBF, 0);
    if (count > 1 && !strcmp(arguments[1], "again")) {
        after_exec();
        return puts("exec worked") < 0;
    }
    if (count > 1)
        confine();
    int counter = open_counter(), status;
    puts("ready");
    getchar();

    pid_t child = fork();
    if (child == 0) {
        in_child();
        _exit(7);
    }
    CHECK(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 7);
    puts("fork worked");
    close(open_counter());
    printf("the counter %s\n", state_of(counter));
    before_dump();
    CALLGRIND_DUMP_STATS;
    CHECK(execl(arguments[0], arguments[0], "again", NULL) == 0);
}
