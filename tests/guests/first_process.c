/* The first process of a PID namespace dies of its own faults, and ignores the same signals when
   they are only sent. */
#include "check.h"

#include <sys/resource.h>

#ifdef __x86_64__
#define UNDEFINED_WORD "0x0b0f0b0f"
enum { LAST_RESORT = SIGSEGV }; /* of abort */
#else
#define UNDEFINED_WORD "0"
enum { LAST_RESORT = SIGTRAP };
#endif

static int get_signal(int number, int is_sent) {
    volatile unsigned char *page = map_pages(1, PROT_NONE);
    if (is_sent)
        return raise(number);
    if (number == SIGBUS)
        page = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, memfd_create("empty", 0), 0);
    if (number == SIGILL)
        asm volatile(".long " UNDEFINED_WORD);
    if (number == SIGABRT)
        abort();
    return *page;
}

/* A process can make only one namespace, so each case has a parent of its own. */
static void check(int number, int is_sent, int fatal) {
    pid_t parent = fork();
    if (parent == 0) {
        REQUIRE(unshare(CLONE_NEWUSER | CLONE_NEWPID) == 0);
        pid_t first = fork();
        if (first == 0)
            _exit(get_signal(number, is_sent));
        CHECK((wait_status(first) & ~WCOREFLAG) == fatal);
        _exit(0);
    }
    int status = wait_status(parent);
    if (status)
        exit(WIFEXITED(status) ? WEXITSTATUS(status) : 1);
}

int main(void) {
    CHECK(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0);
    check(SIGSEGV, 0, SIGSEGV);
    check(SIGBUS, 0, SIGBUS);
    check(SIGILL, 0, SIGILL);
    check(SIGABRT, 0, LAST_RESORT);
    check(SIGSEGV, 1, 0);
    check(SIGTERM, 1, 0);
    return 0;
}
