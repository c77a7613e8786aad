/* Records and replays a command's input, and drains its output; see streams.h.
 *
 * Input is recorded only as fast as the first run takes it, so a pipe that never ends, or one that
 * nobody writes to, holds nothing up. A thread does the copying, because the main thread is busy
 * with the run itself. */
#include "tools/host/streams.h"

#include "reports/base/array.h"
#include "reports/base/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { READ_END, WRITE_END, OUTPUT_CHUNK = 1 << 16 };

static void close_once(int *fd) {
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

/* The pipe to the command has room for PIPE_BUF bytes, so this never blocks. */
static void copy_input(struct streams *streams) {
    char bytes[PIPE_BUF];
    ssize_t size = read(STDIN_FILENO, bytes, sizeof bytes);
    if (size < 0 && errno == EAGAIN)
        return;
    int error = size > 0 ? output_write(streams->input, bytes, (size_t)size) : 0;
    if (error)
        streams->error = error;
    if (size <= 0 || output_write(streams->feed[WRITE_END], bytes, (size_t)size) != 0)
        close_once(&streams->feed[WRITE_END]);
}

static ssize_t copy_output(const struct streams *streams) {
    char bytes[OUTPUT_CHUNK];
    ssize_t size = read(streams->output[READ_END], bytes, sizeof bytes);
    if (streams->is_live && size > 0)
        output_write(STDERR_FILENO, bytes, (size_t)size);
    return size;
}

static void *pump(void *context) {
    struct streams *streams = context;
    bool feed_has_room = false;
    for (;;) {
        struct pollfd feeding = {streams->feed[WRITE_END], POLLOUT, 0};
        if (feed_has_room && feeding.fd >= 0)
            feeding = (struct pollfd){STDIN_FILENO, POLLIN, 0};
        struct pollfd fds[] = {
            {streams->stop[READ_END], POLLIN, 0}, {streams->output[READ_END], POLLIN, 0}, feeding};
        poll(fds, LENGTH_OF(fds), -1);
        if (fds[0].revents)
            break;
        if (fds[1].revents)
            copy_output(streams);
        if (fds[2].revents) {
            if (feed_has_room)
                copy_input(streams);
            feed_has_room = !feed_has_room;
        }
    }
    /* Only the bytes that are in the pipe now are drained, since a process that outlives the run
     * may write for ever. */
    int left = 0;
    ioctl(streams->output[READ_END], FIONREAD, &left);
    for (ssize_t size = 1; left > 0 && size > 0; left -= (int)size)
        size = copy_output(streams);
    return NULL;
}

int streams_open(struct streams *streams) {
    *streams = (struct streams){.is_live = true, .input_start = -1};
    struct stat status;
    if (fstat(STDIN_FILENO, &status) != 0) {
        streams->input = open("/dev/null", O_RDONLY | O_CLOEXEC);
    } else if (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode) || isatty(STDIN_FILENO)) {
        streams->input = memfd_create("input", MFD_CLOEXEC);
        streams->input_start = 0;
        streams->must_record = true;
    } else {
        streams->input = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        if (!S_ISCHR(status.st_mode))
            streams->input_start = lseek(STDIN_FILENO, 0, SEEK_CUR);
    }
    return streams->input < 0 ? -errno : 0;
}

void streams_close(struct streams *streams) {
    close_once(&streams->input);
}

static void close_pipes(struct streams *streams) {
    for (int end = READ_END; end <= WRITE_END; end++) {
        close_once(&streams->feed[end]);
        close_once(&streams->output[end]);
        close_once(&streams->stop[end]);
    }
}

/* Signals are for the main thread. With SIGTTIN blocked, a background job's terminal also reads as
 * empty instead of stopping simprof. */
static int start_pump(struct streams *streams) {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&streams->pump, NULL, pump, streams);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return -error;
}

int streams_begin(struct streams *streams, int fds[3]) {
    bool recording = streams->is_live && streams->must_record;
    for (int end = READ_END; end <= WRITE_END; end++)
        streams->feed[end] = streams->output[end] = streams->stop[end] = -1;
    bool failed =
        pipe2(streams->output, O_CLOEXEC) || pipe2(streams->stop, O_CLOEXEC) ||
        (recording && pipe2(streams->feed, O_CLOEXEC)) ||
        (streams->input_start >= 0 && lseek(streams->input, streams->input_start, SEEK_SET) < 0);
    int error = failed ? -errno : start_pump(streams);
    if (error) {
        close_pipes(streams);
        return error;
    }
    fds[STDIN_FILENO] = recording ? streams->feed[READ_END] : streams->input;
    fds[STDOUT_FILENO] = fds[STDERR_FILENO] = streams->output[WRITE_END];
    return 0;
}

int streams_end(struct streams *streams) {
    output_write(streams->stop[WRITE_END], "", 1);
    pthread_join(streams->pump, NULL);
    close_pipes(streams);
    streams->is_live = false;
    return streams->error;
}

void streams_redirect(const int fds[3]) {
    for (int fd = 0; fd < 3; fd++)
        dup2(fds[fd], fd);
}
