/* Finds and makes simprof's cache folder. See user_cache.h. */
#include "tools/base/user_cache.h"

#include "reports/base/memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

char *user_cache_path(const char *name) {
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (cache && *cache == '/')
        return memory_format("%s/simprof/%s", cache, name);
    return home && *home ? memory_format("%s/.cache/simprof/%s", home, name) : NULL;
}

void user_cache_make_folders(char *path) {
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = 0;
        mkdir(path, 0700);
        *slash = '/';
    }
}
