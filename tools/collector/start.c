/* Opens the run's socket, makes the first record, and parts the guest from the collector. */
#include "tools/collector/internal.h"

#include "tools/base/message.h"
#include "tools/collector/descriptors.h"

#include <errno.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void prepare_record(void *context, const struct record_file *file) {
    struct collector *collector = context;
    NOTIFY(collector, prepare_record, file);
}

/* Returns 0 in the process that is to become the guest, the guest's pid in the collector, or -1. */
static pid_t split(enum collector_role role) {
    pid_t original = getpid(), child = fork();
    if (role != COLLECTOR_DETACHED || child < 0)
        return child;
    /* The collector is a grandchild, so that the guest has no child that it did not make. */
    if (child == 0) {
        setsid();
        pid_t grandchild = fork();
        if (grandchild != 0)
            _exit(grandchild < 0 ? errno : 0);
        return original;
    }
    int status = 0;
    waitpid(child, &status, 0);
    sigset_t child_signal;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    sigtimedwait(&child_signal, NULL, &(struct timespec){0});
    errno = WEXITSTATUS(status);
    return status == 0 ? 0 : -1;
}

static int explain_no_record(int error) {
    if (error == EFBIG)
        return message_error("the hard limit on file size (ulimit -f) leaves no room for the "
                             "counters; set a soft limit, or set it inside the command");
    return message_error("cannot make memory for the counters: %s", strerror(error));
}

int start_guest(struct collector *collector) {
    const struct settings *settings = &collector->files.settings;
    if (settings->repeatable &&
        run_state_file_open(&collector->files.run_state, settings->real_pids))
        return STATUS_FAILED;
    collector->rendezvous = rendezvous_open(&collector->files, prepare_record, collector);
    if (!collector->rendezvous)
        return message_error("cannot open a socket for the run: %s", strerror(errno));
    struct record_file file;
    int record_fd = run_files_record(&collector->files, 0, false, &file);
    if (record_fd < 0)
        return explain_no_record(-record_fd);
    prepare_record(collector, &file);

    pid_t pid = split(collector->role);
    if (pid == 0) {
        NOTIFY(collector, before_exec);
        guest_exec(&collector->guest, &collector->command, &collector->files, &file, record_fd);
    }
    int error = errno;
    close(record_fd);
    if (pid < 0) {
        record_file_close(&file);
        return message_error("cannot start a process: %s", strerror(error));
    }
    if (collector->role == COLLECTOR_DETACHED)
        collector->guest.outcome.pid = pid;
    else
        guest_adopt(&collector->guest, pid, rendezvous_listener(collector->rendezvous));
    if (collector->role != COLLECTOR_PARENT)
        descriptors_release_inherited();
    NOTIFY(collector, started, pid);
    records_add(collector, file);
    return 0;
}
