/* simprof changes no signal's disposition but SIGCHLD's. It blocks them all and reads them from a
 * signalfd, which also serves PID 1, for which the kernel would drop an unhandled signal. */
#include "tools/collector/guest.h"

#include "tools/base/message.h"
#include "tools/collector/address_limits.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* libc's wrapper would drop the signals that it reserves from an inherited mask. */
static void set_mask(const sigset_t *mask, sigset_t *old) {
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, mask, old, (size_t)(NSIG / 8));
}

static void raise_soft_limit(int resource, struct rlimit *old) {
    getrlimit(resource, old);
    setrlimit(resource, &(struct rlimit){old->rlim_max, old->rlim_max});
}

void guest_prepare(struct guest *guest, bool quiet) {
    *guest = (struct guest){.group_monitor.socket = -1};
    sigset_t all;
    sigfillset(&all);
    set_mask(&all, &guest->mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &guest->on_child);
    raise_soft_limit(RLIMIT_FSIZE, &guest->file_size);
    raise_soft_limit(RLIMIT_NOFILE, &guest->open_files);
    guest->memory_limits = address_limits_lift(quiet);
    guest->signal_fd = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
    if (guest->signal_fd < 0)
        message_fatal("cannot watch for signals: %s", strerror(errno));
}

static void restore_inheritance(const struct guest *guest) {
    setrlimit(RLIMIT_FSIZE, &guest->file_size);
    setrlimit(RLIMIT_NOFILE, &guest->open_files);
    sigaction(SIGCHLD, &guest->on_child, NULL);
    set_mask(&guest->mask, NULL);
}

void guest_release(struct guest *guest) {
    struct signalfd_siginfo dropped;
    while (read(guest->signal_fd, &dropped, sizeof dropped) > 0)
        continue;
    close(guest->signal_fd);
    restore_inheritance(guest);
}

void guest_exec(struct guest *guest, const struct command *command, const struct run_files *files,
                const struct record_file *file, int record_fd) {
    struct launch *launch = &run_files_settings(file)->launch;
    launch->decoder_fd = files->decoder_fd;
    launch->program_fd = -1;
    run_files_settings(file)->doorbell_fd = files->doorbell_fd;
    memcpy(launch->limits, guest->memory_limits, sizeof launch->limits);
    memcpy(launch->path, command->path, sizeof launch->path);
    int passed[] = {files->doorbell_fd, record_fd, files->decoder_fd};
    for (size_t i = 0; i < sizeof passed / sizeof *passed && passed[i] >= 0; i++)
        fcntl(passed[i], F_SETFD, 0);
    lseek(record_fd, launch_mark(getpid()), SEEK_SET);

    restore_inheritance(guest);
    syscall(SYS_execveat, files->runtime_fd, "", command->arguments, environ, AT_EMPTY_PATH);
    if (errno == ENOENT) { /* see launch.h */
        char path[48];
        snprintf(path, sizeof path, LAUNCH_OTHER_FOLDER "%d", files->runtime_fd);
        execve(path, command->arguments, environ);
    }
    launch->error = errno;
    launch->failure = errno == E2BIG ? LAUNCH_ERRNO : LAUNCH_RUNTIME;
    snprintf(launch->culprit, sizeof launch->culprit, "executing the runtime");
    _exit(STATUS_FAILED);
}

void guest_adopt(struct guest *guest, pid_t pid, int listener, const struct doorbell *doorbell) {
    guest->outcome.pid = pid;
    group_monitor_start(&guest->group_monitor, pid, listener, doorbell);
}

/* PID 1 inherits every orphan, and must reap those too. */
static void reap(struct guest *guest) {
    pid_t whom = getpid() == 1 ? -1 : guest->outcome.pid;
    int status;
    struct rusage usage;
    for (pid_t pid; (pid = wait4(whom, &status, WNOHANG | WUNTRACED | WCONTINUED, &usage)) > 0;) {
        bool ended = WIFEXITED(status) || WIFSIGNALED(status);
        if (pid == guest->group_monitor.pid && ended)
            guest->group_monitor.pid = 0;
        if (pid != guest->outcome.pid)
            continue;
        guest->stop_signal = WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
        guest->follow_at = 0;
        if (ended) {
            guest->has_ended = true;
            guest->outcome.wait_status = status;
            guest->outcome.usage = usage;
            group_monitor_dismiss(&guest->group_monitor);
            return;
        }
    }
}

static bool is_from_terminal(const struct signalfd_siginfo *info) {
    int number = (int)info->ssi_signo;
    return info->ssi_code == SI_KERNEL &&
           (number == SIGINT || number == SIGQUIT || number == SIGTSTP || number == SIGWINCH);
}

static bool is_stop(int number) {
    return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

/* A stop and a SIGCONT each discard the other while it is pending, for the group monitor too. So
 * its "no" means nothing if the opposite has come since, and the signal is out of date anyway. */
static bool is_cancelled(int number) {
    sigset_t pending;
    sigpending(&pending);
    for (int other = 1; other < NSIG; other++)
        if ((number == SIGCONT ? is_stop(other) : is_stop(number) && other == SIGCONT) &&
            sigismember(&pending, other))
            return true;
    return false;
}

/* After a SIGSTOP, which shows nowhere, there is a newer SIGCONT. They count as one. */
static bool was_group_continued_again(struct guest *guest) {
    bool to_group = false;
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, SIGCONT);
    for (siginfo_t newer; sigtimedwait(&only, &newer, &(struct timespec){0}) > 0;)
        to_group |= group_monitor_saw(&guest->group_monitor, SIGCONT, newer.si_pid);
    return to_group;
}

static void forward(struct guest *guest, const struct signalfd_siginfo *info) {
    int number = (int)info->ssi_signo;
    pid_t sender = (pid_t)info->ssi_pid, pid = guest->outcome.pid;
    /* These concern simprof itself, as does the SIGPIPE from one of its own writes. */
    if ((number == SIGCHLD && info->ssi_code > 0) || sender == getpid() ||
        (sender != 0 && sender == guest->group_monitor.pid))
        return;
    if (number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT)
        guest->outcome.interrupted = true;
    if (guest->has_ended || guest->is_stranger)
        return;
    bool to_group =
        group_monitor_saw(&guest->group_monitor, number, sender) || is_from_terminal(info);
    if (number == SIGCONT)
        to_group |= was_group_continued_again(guest);
    if (is_cancelled(number))
        return;
    /* A guest that has made a group of its own would have led simprof's. */
    pid_t group = getpgid(pid);
    if (to_group && group == getpgrp())
        return;
    if (info->ssi_code == SI_QUEUE)
        sigqueue(pid, number, (union sigval){.sival_ptr = (void *)(uintptr_t)info->ssi_ptr});
    else
        kill(to_group && group == pid ? -pid : pid, number);
}

void guest_handle_signals(struct guest *guest) {
    struct signalfd_siginfo info;
    while (read(guest->signal_fd, &info, sizeof info) == sizeof info)
        forward(guest, &info);
    if (!guest->has_ended && !guest->is_stranger)
        reap(guest);
}

/* Lets the signal's default action happen to simprof. PID 1 is immune, and just returns. */
static void suffer(int number) {
    struct sigaction old_action;
    sigset_t only, old_mask;
    sigemptyset(&only);
    sigaddset(&only, number);
    bool changed = sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, &old_action) == 0;
    kill(getpid(), number);
    pthread_sigmask(SIG_UNBLOCK, &only, &old_mask);
    pthread_sigmask(SIG_SETMASK, &old_mask, NULL);
    if (changed)
        sigaction(number, &old_action, NULL);
}

void guest_follow_stop(struct guest *guest, uint32_t rings_heard) {
    group_monitor_watch_guest(&guest->group_monitor, rings_heard);
    suffer(guest->stop_signal);
    group_monitor_unwatch_guest(&guest->group_monitor);
}

void collector_exit(const struct collector_outcome *outcome) {
    fflush(NULL);
    if (!WIFSIGNALED(outcome->wait_status))
        _exit(WEXITSTATUS(outcome->wait_status));
    /* A core of simprof would only overwrite the guest's. */
    prctl(PR_SET_DUMPABLE, 0);
    suffer(WTERMSIG(outcome->wait_status));
    _exit(128 + WTERMSIG(outcome->wait_status));
}
