/* A path may become unreadable as soon as the kernel has read it. Opening a FIFO waits for the
   other end, which gives another thread the time to unmap the path. */
#include "check.h"
#include <sys/stat.h>

static char folder[PATH_MAX], fifo[2 * PATH_MAX];
static pid_t reader;

static int reader_waits_in_open(void) {
    char name[64], text[32] = "";
    snprintf(name, sizeof name, "/proc/self/task/%d/syscall", reader);
    int fd = open(name, O_RDONLY);
    REQUIRE(fd >= 0 && read(fd, text, sizeof text - 1) > 0);
    close(fd);
    /* The kernel gives the call's number only once the thread sleeps in it. */
    return strtol(text, NULL, 10) == SYS_openat;
}

static void *unmap_then_write(void *path) {
    while (!reader_waits_in_open())
        usleep(1000);
    CHECK(munmap(path, PAGE) == 0);
    CHECK(open(fifo, O_WRONLY) >= 0);
    return NULL;
}

int main(void) {
    const char *parent = getenv("TMPDIR");
    snprintf(folder, sizeof folder, "%s/path_unmapped.XXXXXX", parent ? parent : P_tmpdir);
    REQUIRE(mkdtemp(folder));
    snprintf(fifo, sizeof fifo, "%s/fifo", folder);
    REQUIRE(strlen(fifo) < PAGE && mkfifo(fifo, 0600) == 0);
    char *path = memcpy(map_pages(1, PROT_READ | PROT_WRITE), fifo, strlen(fifo) + 1);
    reader = gettid();
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, unmap_then_write, path) == 0);
    CHECK(syscall(SYS_openat, AT_FDCWD, path, O_RDONLY) >= 0);
    CHECK(pthread_join(thread, NULL) == 0);
    CHECK(unlink(fifo) == 0 && rmdir(folder) == 0);
    return 0;
}
