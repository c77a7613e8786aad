/* Finds debuginfod's cache, and asks its servers through libdebuginfod; see debuginfod.h.
 *
 * Many distributions set DEBUGINFOD_URLS for everyone, so that alone is no request to use the
 * network. The library brings in curl and TLS, and is loaded only when it is wanted. */
#include "reports/symbols/debuginfod.h"

#include "reports/base/memory.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The lock guards all of this. */
static struct {
    void *client;
    int (*find)(void *client, const unsigned char *build_id, int size, char **path);
    const char *failure; /* once set, no server is asked again, since each try may take long */
} service;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Returns NULL for an empty variable too. */
static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

char *debuginfod_cache_path(const char *build_id_hex) {
    const char *cache = variable("DEBUGINFOD_CACHE_PATH"), *home = variable("HOME");
    if (cache)
        return memory_format("%s/%s/debuginfo", cache, build_id_hex);
    if (home) {
        char *oldest = memory_format("%s/.debuginfod_client_cache", home);
        if (access(oldest, F_OK) == 0) {
            memory_append(&oldest, "/%s/debuginfo", build_id_hex);
            return oldest;
        }
        free(oldest);
    }
    if ((cache = variable("XDG_CACHE_HOME")))
        return memory_format("%s/debuginfod_client/%s/debuginfo", cache, build_id_hex);
    return home ? memory_format("%s/.cache/debuginfod_client/%s/debuginfo", home, build_id_hex)
                : NULL;
}

/* Returns why it could not, or NULL. */
static const char *start_client(void) {
    if (!variable("DEBUGINFOD_URLS"))
        return "has no debug file, since DEBUGINFOD_URLS names no server";
    void *library = dlopen("libdebuginfod.so.1", RTLD_LAZY);
    void *(*begin)(void) = library ? dlsym(library, "debuginfod_begin") : NULL;
    service.find = library ? dlsym(library, "debuginfod_find_debuginfo") : NULL;
    service.client = begin && service.find ? begin() : NULL;
    return service.client ? NULL : "has no debug file, since libdebuginfod is not installed";
}

char *debuginfod_download(const char *build_id_hex, const char **failure) {
    const char *choice = variable("SIMPROF_DEBUGINFOD");
    if (!choice || !strcmp(choice, "no"))
        return NULL;
    if (strcmp(choice, "yes") != 0) {
        *failure = "has no debug file, since SIMPROF_DEBUGINFOD is neither yes nor no";
        return NULL;
    }
    char *path = NULL;
    pthread_mutex_lock(&lock);
    if (!service.client && !service.failure)
        service.failure = start_client();
    if (service.client && !service.failure) {
        int fd = service.find(service.client, (const unsigned char *)build_id_hex, 0, &path);
        if (fd >= 0)
            close(fd);
        else if (fd != -ENOENT && fd != -EFBIG) /* these two concern only the one file */
            service.failure =
                memory_format("has no debug file, since debuginfod failed (%s)", strerror(-fd));
    }
    *failure = service.failure;
    pthread_mutex_unlock(&lock);
    return path;
}
