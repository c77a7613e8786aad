/* Finds the path of an open file, from /proc or else from the guest's last open. Runs in a
 * system call of the guest's, or at start-up. */
#include "vm/load/file_names.h"

#include "vm/linux/signal_catch.h"

char file_names_root[LAUNCH_PATH_SIZE];

static int last_fd = -1;
static uint64_t last_path;

static void make_absolute(char path[LAUNCH_PATH_SIZE], uint64_t address) {
    char given[LAUNCH_PATH_SIZE], folder[LAUNCH_PATH_SIZE] = "";
    *path = 0;
    if (signal_read_string(given, address, sizeof given))
        return;
    if (*given == '/')
        format(path, LAUNCH_PATH_SIZE, "%s", given);
    else if (SYSCALL(getcwd, folder, sizeof folder) > 0)
        format(path, LAUNCH_PATH_SIZE, "%s/%s", folder[1] ? folder : "", given);
}

long file_names_change_root(const struct isa_call *call) {
    char path[LAUNCH_PATH_SIZE];
    make_absolute(path, call->arguments[0]);
    long result = isa_guest_call(call);
    size_t length = strlen(file_names_root);
    if (!result && strcmp(path, "/") != 0)
        format(file_names_root + length, sizeof file_names_root - length, "%s", path);
    return result;
}

void file_names_note_open(int fd, uint64_t path) {
    last_fd = fd;
    last_path = path;
}

void file_names_inside(int fd, char path[LAUNCH_PATH_SIZE]) {
    if (descriptor_path(fd, path, LAUNCH_PATH_SIZE) < 0 && fd == last_fd)
        make_absolute(path, last_path);
}

void file_names_outside(int fd, char path[LAUNCH_PATH_SIZE]) {
    char inside[LAUNCH_PATH_SIZE];
    file_names_inside(fd, inside);
    format(path, LAUNCH_PATH_SIZE, "%s%s", *inside ? file_names_root : "", inside);
}
