/* The group monitor keeps every signal blocked, and looks among its pending ones when it is asked.
 * The kernel signals a group's newest members first, so the monitor has a signal by the time that
 * simprof asks about it. */
#include "tools/collector/group_monitor.h"

#include "tools/collector/descriptors.h"
#include "tools/collector/doorbell.h"
#include "tools/host/usage.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WATCH_INTERVAL_MS = 20, PATIENCE_MS = 100, PATIENT_TRIES = 50 };
enum { START_WATCHING = -1, STOP_WATCHING = -2 };

struct question {
    int number; /* a signal, or one of the two orders */
    pid_t sender;
    uint32_t rings_heard;
};

static bool take_pending(struct question question) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, question.number);
    siginfo_t info;
    return sigtimedwait(&set, &info, &(struct timespec){0}) > 0 && info.si_pid == question.sender;
}

/* A kill by name or by command line that is meant for simprof must not look like a group's. */
static void take_own_name(void) {
    static const char NAME[] = "signal-monitor";
    prctl(PR_SET_NAME, NAME);
    char *start = program_invocation_name, *end = start, chunk[4096];
    int fd = open("/proc/self/cmdline", O_RDONLY);
    for (ssize_t size; fd >= 0 && (size = read(fd, chunk, sizeof chunk)) > 0;)
        end += size;
    if (fd >= 0)
        close(fd);
    memset(start, 0, (size_t)(end - start));
    snprintf(start, (size_t)(end - start), "%s", NAME);
}

static _Noreturn void be_group_monitor(int socket, pid_t guest, pid_t collector, int listener,
                                       const struct doorbell *doorbell) {
    descriptors_close_all_but(socket, listener);
    take_own_name();
    uint32_t rings_heard = 0;
    for (bool watching = false;;) {
        if (watching && poll(&(struct pollfd){socket, POLLIN, 0}, 1, WATCH_INTERVAL_MS) == 0) {
            if (!usage_is_stopped(guest) || doorbell_rings(doorbell) != rings_heard ||
                poll(&(struct pollfd){listener, POLLIN, 0}, 1, 0) > 0)
                kill(collector, SIGCONT);
            continue;
        }
        struct question question;
        if (recv(socket, &question, sizeof question, 0) != sizeof question)
            _exit(0);
        if (question.number < 0) {
            watching = question.number == START_WATCHING;
            rings_heard = question.rings_heard;
        } else {
            bool answer = take_pending(question);
            send(socket, &answer, sizeof answer, MSG_NOSIGNAL);
        }
    }
}

void group_monitor_start(struct group_monitor *monitor, pid_t guest, int listener,
                         const struct doorbell *doorbell) {
    *monitor = (struct group_monitor){.socket = -1};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return;
    pid_t collector = getpid(), pid = fork();
    if (pid == 0)
        be_group_monitor(ends[1], guest, collector, listener, doorbell);
    close(ends[1]);
    if (pid > 0)
        *monitor = (struct group_monitor){pid, ends[0]};
    else
        close(ends[0]);
}

static bool tell(const struct group_monitor *monitor, struct question question) {
    return monitor->socket >= 0 &&
           send(monitor->socket, &question, sizeof question, MSG_NOSIGNAL) == sizeof question;
}

bool group_monitor_saw(struct group_monitor *monitor, int number, pid_t sender) {
    if (!tell(monitor, (struct question){number, sender, 0}))
        return false;
    for (int tries = 0; tries < PATIENT_TRIES; tries++) {
        bool answer;
        if (poll(&(struct pollfd){monitor->socket, POLLIN, 0}, 1, PATIENCE_MS) > 0)
            return recv(monitor->socket, &answer, sizeof answer, 0) == sizeof answer && answer;
        /* The group was stopped, and only simprof was continued. */
        if (usage_is_stopped(monitor->pid))
            kill(monitor->pid, SIGCONT);
    }
    group_monitor_dismiss(monitor);
    return false;
}

void group_monitor_watch_guest(struct group_monitor *monitor, uint32_t rings_heard) {
    tell(monitor, (struct question){.number = START_WATCHING, .rings_heard = rings_heard});
}

void group_monitor_unwatch_guest(struct group_monitor *monitor) {
    tell(monitor, (struct question){.number = STOP_WATCHING});
}

void group_monitor_dismiss(struct group_monitor *monitor) {
    if (monitor->pid > 0)
        kill(monitor->pid, SIGKILL);
    if (monitor->socket >= 0)
        close(monitor->socket);
    monitor->socket = -1;
}

void group_monitor_reap(struct group_monitor *monitor) {
    group_monitor_dismiss(monitor);
    if (monitor->pid > 0)
        waitpid(monitor->pid, NULL, 0);
    monitor->pid = 0;
}
