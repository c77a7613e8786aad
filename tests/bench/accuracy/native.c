/* Runs a command without its output, and prints its cycles of processor time. With -u it prints the
 * share of them that were in user mode instead.
 *
 * The kernel measures a process's time exactly, but tells user from system time only at its ticks,
 * of which a short program sees a few dozen. So -u samples far more often. That slows the program,
 * in both modes alike, which is why it needs a run of its own. */
#include "isa/host/clock.h"

#include <err.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PERIOD = 100000 /* nanoseconds */, RING_PAGES = 64 };

static pid_t start_stopped(char **command) {
    pid_t child = fork();
    if (child < 0)
        err(1, "fork");
    if (!child) {
        dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDOUT_FILENO);
        raise(SIGSTOP);
        execvp(*command, command);
        err(127, "%s", *command);
    }
    waitpid(child, NULL, WUNTRACED);
    return child;
}

/* Returns the seconds of processor time. */
static double finish(pid_t child) {
    int status;
    struct rusage usage;
    kill(child, SIGCONT);
    if (wait4(child, &status, 0, &usage) != child || status)
        errx(1, "the command failed");
    return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
           1e-6 * (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec);
}

/* Only the main thread is sampled. Each sample is a bare header, so the ring's head counts them. */
static double user_share(pid_t child) {
    struct perf_event_attr attributes = {.type = PERF_TYPE_SOFTWARE,
                                         .size = sizeof attributes,
                                         .config = PERF_COUNT_SW_TASK_CLOCK,
                                         .sample_period = PERIOD,
                                         .exclude_kernel = 1};
    int event = (int)syscall(SYS_perf_event_open, &attributes, child, -1, -1, 0);
    const struct perf_event_mmap_page *ring =
        mmap(NULL, (1 + RING_PAGES) * (size_t)getpagesize(), PROT_READ, MAP_SHARED, event, 0);
    if (ring == MAP_FAILED) {
        kill(child, SIGKILL);
        err(1, "cannot sample the command; see /proc/sys/kernel/perf_event_paranoid");
    }
    finish(child);
    uint64_t nanoseconds, samples = ring->data_head / sizeof(struct perf_event_header);
    if (read(event, &nanoseconds, sizeof nanoseconds) != sizeof nanoseconds)
        err(1, "cannot read the command's clock");
    return (double)(samples * PERIOD) / (double)nanoseconds;
}

int main(int argc, char **argv) {
    bool wants_share = argc > 1 && !strcmp(argv[1], "-u");
    if (argc < 2 + wants_share)
        errx(2, "usage: native [-u] COMMAND...");
    pid_t child = start_stopped(argv + 1 + wants_share);
    if (wants_share)
        return printf("%.4f\n", user_share(child)) < 0;
    double hertz = host_clock_hertz();
    return printf("%.0f\n", finish(child) * hertz) < 0;
}
