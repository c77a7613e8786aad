/* Finds simprof's own files below the installation's prefix, which is the parent of the
 * executable's folder. */
#include "tools/base/installation.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

bool installation_path(char path[PATH_MAX], const char *relative) {
    char prefix[PATH_MAX];
    ssize_t size = readlink("/proc/self/exe", prefix, sizeof prefix - 1);
    if (size < 0)
        return false;
    prefix[size] = '\0';
    for (int level = 0; level < 2; level++) {
        char *slash = strrchr(prefix, '/');
        if (slash)
            *slash = '\0';
    }
    if (snprintf(path, PATH_MAX, "%s/%s", prefix, relative) >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return false;
    }
    return true;
}
