/* Starts and waits for a native run; see native.h. */
#include "tools/host/native.h"

#include <errno.h>
#include <signal.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define PERSONALITY_QUERY 0xffffffffUL

static int fix_addresses(void) {
    int before = personality(PERSONALITY_QUERY);
    return before < 0 ? before : personality((unsigned long)before | ADDR_NO_RANDOMIZE);
}

bool native_addresses_are_fixed(void) {
    int before = fix_addresses();
    return before >= 0 && personality((unsigned long)before) >= 0;
}

/* The child sends one just before its exec, and another if that fails. */
struct exec_news {
    long faults;
    int error;
};

static void send_news(int gate, int error) {
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    struct exec_news news = {usage.ru_minflt + usage.ru_majflt, error};
    send(gate, &news, sizeof news, MSG_NOSIGNAL);
}

/* Runs in the forked child of a process with threads, so it takes no locks. */
static _Noreturn void become_command(const struct native_command *command, const int fds[3],
                                     int gate) {
    char go;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    fix_addresses();
    streams_redirect(fds);
    if (read(gate, &go, 1) == 1) {
        send_news(gate, 0);
        execvp(command->path, command->arguments);
        send_news(gate, errno);
    }
    _exit(1);
}

int native_start(struct native_run *run, const struct native_command *command) {
    int fds[3];
    int gate[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, gate) != 0)
        return -errno;
    *run = (struct native_run){.command = command, .gate = gate[0]};
    int error = streams_begin(command->streams, fds);
    if (!error && (run->pid = fork()) < 0) {
        error = -errno;
        streams_end(command->streams);
    }
    if (!error && run->pid == 0) {
        close(gate[0]);
        become_command(command, fds, gate[1]);
    }
    close(gate[1]);
    if (error)
        close(gate[0]);
    return error;
}

void native_release(const struct native_run *run) {
    send(run->gate, "", 1, MSG_NOSIGNAL);
}

int native_finish(struct native_run *run) {
    int error = 0;
    while (run->pid && !error && wait4(run->pid, &run->status, 0, &run->usage) < 0)
        error = errno == EINTR ? 0 : errno;
    for (struct exec_news news; recv(run->gate, &news, sizeof news, MSG_DONTWAIT) == sizeof news;) {
        run->faults_before_exec = news.faults;
        error = news.error ? news.error : error;
    }
    close(run->gate);
    int stream_error = streams_end(run->command->streams);
    return error ? -error : stream_error;
}

double native_cpu_seconds(const struct native_run *run) {
    struct timeval sum;
    timeradd(&run->usage.ru_utime, &run->usage.ru_stime, &sum);
    return (double)sum.tv_sec + (double)sum.tv_usec / 1e6;
}

void native_cancel(struct native_run *run) {
    shutdown(run->gate, SHUT_WR);
    native_finish(run);
}

int native_run_plainly(struct native_run *run, const struct native_command *command) {
    int error = native_start(run, command);
    if (error)
        return error;
    native_release(run);
    return native_finish(run);
}
