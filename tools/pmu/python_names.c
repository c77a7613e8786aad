#include "tools/pmu/python_names.h"

#include "reports/perf_data/perf_python.h"
#include "reports/record/tally.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { LONGEST_NAME = 1024 };

static time_t started;

__attribute__((constructor)) static void note_start(void) {
    started = time(NULL);
}

static void describe(char text[PATH_MAX], const struct record *record, uint32_t function,
                     const char *prefix, const char *separator) {
    struct record_text name = record_checked_text(record->python_functions[function].name),
                       file = record_checked_text(record->python_functions[function].file);
    snprintf(text, PATH_MAX, "%s%s%.*s%s%.*s", prefix, function ? "" : PYTHON_SELF_NAME,
             name.size < LONGEST_NAME ? (int)name.size : LONGEST_NAME, record_text(record, name),
             separator, (int)file.size, record_text(record, file));
}

struct perf_mapping python_names_mapping(const struct record *record, uint32_t function,
                                         char path[PATH_MAX]) {
    describe(path, record, function, PERF_PYTHON_PREFIX, PERF_PYTHON_SEPARATOR);
    return (struct perf_mapping){.start = python_address(function, 0) + PERF_PYTHON_DISTANCE,
                                 .end = python_address(function + 1, 0) + PERF_PYTHON_DISTANCE,
                                 .file_offset = record->python_functions[function].first_line,
                                 .path = path};
}

/* Anyone can make a file in /tmp, and an earlier process may have had this pid. */
static int open_map(int pid) {
    char path[32];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", pid);
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    struct stat status;
    if (fd < 0 || (!fstat(fd, &status) && S_ISREG(status.st_mode) && status.st_nlink == 1 &&
                   status.st_uid == geteuid() && (status.st_mtime >= started || !ftruncate(fd, 0))))
        return fd;
    close(fd);
    return -1;
}

void python_names_tell_perf(const struct record *record, uint32_t function) {
    char name[PATH_MAX];
    int fd = open_map(record->header.pid);
    if (fd < 0)
        return;
    describe(name, record, function, "py::", ":"); /* as CPython's own -X perf does */
    for (char *at = name; *at; at++)
        if ((unsigned char)*at < ' ')
            *at = '?';
    dprintf(fd, "%" PRIx64 " %x %s\n", python_address(function, 0), 1U << PYTHON_LINE_BITS, name);
    close(fd);
}
