/* With SIGSEGV blocked, as in a worker thread or before an exec, a system call still only fails
 * on a bad pointer, and reads no further than the end of a good path. So too if one is pending. */
#include "check.h"

#include <limits.h>

int main(void) {
    char *pages = (char *)map_pages(2, PROT_READ | PROT_WRITE), *bad = pages + PAGE;
    CHECK(mprotect(bad, PAGE, PROT_NONE) == 0);
    char *path = memcpy(bad - sizeof "/proc/self/exe", "/proc/self/exe", sizeof "/proc/self/exe");
    char target[PATH_MAX];
    sigset_t all, old;
    sigfillset(&all);
    for (int round = 0; round < 4; round++) {
        CHECK(sigprocmask(SIG_SETMASK, round % 2 ? &old : &all, round % 2 ? NULL : &old) == 0);
        CHECK(readlink(path, target, sizeof target) > 0);
        CHECK(readlink(path, bad, PAGE) == -1 && errno == EFAULT);
        CHECK(readlink(bad, target, sizeof target) == -1 && errno == EFAULT);
        CHECK(syscall(SYS_rt_sigaction, SIGUSR1, bad, NULL, 8) == -1 && errno == EFAULT);
        CHECK(syscall(SYS_sigaltstack, NULL, bad) == -1 && errno == EFAULT);
        CHECK(syscall(SYS_execve, bad, NULL, NULL) == -1 && errno == EFAULT);
        CHECK(syscall(SYS_execve, path, bad, NULL) == -1 && errno == EFAULT);
    }

    sigset_t pending;
    CHECK(sigprocmask(SIG_SETMASK, &all, NULL) == 0 && raise(SIGSEGV) == 0);
    CHECK(syscall(SYS_rt_sigaction, SIGUSR1, bad, NULL, 8) == -1 && errno == EFAULT);
    CHECK(sigpending(&pending) == 0 && sigismember(&pending, SIGSEGV));
    return 0;
}
