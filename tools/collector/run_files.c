/* Records are sparse memfds. The runtime and the decoder are opened once, so that a run keeps its
 * own build even if simprof is upgraded meanwhile. */
#include "tools/collector/run_files.h"

#include "tools/base/installation.h"
#include "tools/base/message.h"
#include "tools/collector/doorbell.h"
#include "tools/collector/shared_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

_Static_assert(sizeof(struct handoff) <= RECORD_SETTINGS_SIZE, "the settings fit the record");

/* Sets errno and returns -1 on failure. */
static int open_installed(char path[PATH_MAX], const char *relative) {
    snprintf(path, PATH_MAX, "%s", relative);
    return installation_path(path, relative) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
}

int run_files_open(struct run_files *files) {
    struct settings *settings = &files->settings;
    uint64_t unique;
    if (getrandom(&unique, sizeof unique, 0) < 0)
        return message_error("cannot get random bytes: %s", strerror(errno));
    snprintf(settings->socket_name, sizeof settings->socket_name,
             CHANNEL_NAME_PREFIX "%016" PRIx64 "%s", unique,
             settings->regions.stand_in ? CHANNEL_STAND_IN_SUFFIX : "");

    char path[PATH_MAX];
    files->runtime_fd = open_installed(path, SIMPROF_LIBEXEC "/runtime");
    if (files->runtime_fd < 0)
        return message_error("cannot open the runtime %s: %s", path, strerror(errno));
    if (!SIMPROF_HAS_DECODER_LIBRARY)
        return 0;
    files->decoder_fd = open_installed(path, SIMPROF_LIBEXEC "/decoder.so");
    if (files->decoder_fd < 0)
        return message_error("cannot open the instruction decoder %s: %s", path, strerror(errno));
    return 0;
}

int run_files_make_doorbell(struct run_files *files) {
    files->doorbell_fd = shared_file_create("simprof.doorbell", sizeof(struct run_memory));
    if (files->doorbell_fd < 0)
        return files->doorbell_fd;
    void *page = mmap(NULL, sizeof *files->doorbell, PROT_READ | PROT_WRITE, MAP_SHARED,
                      files->doorbell_fd, 0);
    if (page == MAP_FAILED)
        return -errno;
    files->doorbell = page;
    return 0;
}

void run_files_close(struct run_files *files) {
    if (files->doorbell) {
        doorbell_close(files->doorbell);
        munmap(files->doorbell, sizeof *files->doorbell);
    }
    files->doorbell = NULL;
    if (files->doorbell_fd >= 0)
        close(files->doorbell_fd);
    if (files->runtime_fd >= 0)
        close(files->runtime_fd);
    if (files->decoder_fd >= 0)
        close(files->decoder_fd);
    files->runtime_fd = files->decoder_fd = files->doorbell_fd = -1;
    run_state_file_close(&files->run_state);
}

int run_files_reopen(int fd, int flags) {
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    int copy = open(path, flags | O_CLOEXEC);
    return copy < 0 ? -errno : copy;
}

static int create_file(const struct settings *settings, struct record_file *file) {
    char name[sizeof COLLECTOR_RECORD_PREFIX + CHANNEL_NAME_SIZE];
    snprintf(name, sizeof name, COLLECTOR_RECORD_PREFIX "%s", settings->socket_name);
    int fd = shared_file_create(name, RECORD_FILE_SIZE);
    return fd < 0 ? fd : record_file_open(file, fd);
}

int run_files_record(struct run_files *files, uint32_t origin_id, bool from_exec,
                     struct record_file *file) {
    int error = create_file(&files->settings, file);
    if (error)
        return error;
    int fd = run_files_reopen(file->fd, O_RDWR);
    if (fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) != 0) {
        error = -errno;
        close(fd);
        fd = error;
    }
    if (fd < 0) {
        record_file_close(file);
        return fd;
    }
    file->model = files->settings.model;
    file->ns_per_tick = files->settings.clock.ns_per_tick;
    file->id = ++files->last_id;
    file->origin_id = origin_id;
    file->from_exec = from_exec;
    record_file_write_header(file);
    *run_files_settings(file) = files->settings;
    return fd;
}

bool run_files_record_in_use(const struct record_file *file) {
    return flock(file->fd, LOCK_EX | LOCK_NB) != 0;
}
