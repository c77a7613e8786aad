/* Opens and closes the stream that the counts of `simprof stat` go to: stderr, a descriptor or a
 * file. */
#include "tools/cli/stat/stat.h"

#include "reports/base/output_file.h"
#include "tools/base/message.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static const char *name_of(const struct stat_output *output) {
    return output->path ? output->path : "the counts";
}

static int open_stream(const struct stat_job *job, const struct stat_output *output) {
    if (!output->path)
        return fcntl(output->log_fd ? output->log_fd : STDERR_FILENO, F_DUPFD_CLOEXEC, 3);
    int stream, error = output_check(output->path, &stream);
    errno = -error;
    if (error || stream >= 0 || !(output->append || job->interval_ms))
        return stream;
    return open(output->path,
                O_WRONLY | O_CREAT | O_CLOEXEC | (output->append ? O_APPEND : O_TRUNC), 0666);
}

void stat_output_open(struct stat_job *job, struct stat_output *output) {
    int fd = open_stream(job, output);
    output->is_held = fd < 0 && errno == 0;
    if (output->is_held)
        job->out = open_memstream(&output->text, &output->size);
    else if (fd >= 0)
        job->out = fdopen(fd, "w");
    if (!job->out)
        message_fatal("cannot write %s: %s", name_of(output), strerror(errno));
    time_t now = time(NULL);
    if (output->path && job->format != STAT_JSON)
        fprintf(job->out, "# started on %s\n", ctime(&now));
}

static int write_held(void *context, int fd) {
    const struct stat_output *output = context;
    return output_write(fd, output->text, output->size);
}

int stat_output_close(struct stat_job *job, struct stat_output *output) {
    bool failed_earlier = ferror(job->out);
    int error = fclose(job->out) ? -errno : failed_earlier ? -EIO : 0;
    if (!error && output->is_held)
        error = output_save(output->path, write_held, output);
    if (error && output->is_held)
        write_held(output, STDERR_FILENO);
    return error ? message_error("cannot write %s: %s", name_of(output), strerror(-error)) : 0;
}
