/* Walks /proc/self/fd, since close_range is missing from older kernels and from some sandboxes. */
#include "tools/collector/descriptors.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

static void close_from(int first, int kept, int also_kept, bool own_too) {
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return;
    for (struct dirent *entry; (entry = readdir(folder));) {
        char *end;
        int fd = (int)strtol(entry->d_name, &end, 10);
        if (!*end && fd >= first && fd != kept && fd != also_kept && fd != dirfd(folder) &&
            (own_too || !(fcntl(fd, F_GETFD) & FD_CLOEXEC)))
            close(fd);
    }
    closedir(folder);
}

void descriptors_release_inherited(void) {
    close_from(STDERR_FILENO + 1, -1, -1, false);
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null < 0)
        return;
    dup2(null, STDIN_FILENO);
    dup2(null, STDOUT_FILENO);
    close(null);
}

void descriptors_close_all_but(int kept, int also_kept) {
    close_from(0, kept, also_kept, true);
}
