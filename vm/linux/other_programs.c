/* Finds the program of another process; see other_programs.h. Runs in a system call of the guest's,
 * or at start-up. */
#include "vm/linux/other_programs.h"

#include "vm/load/mappings.h"
#include "vm/tool.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <time.h>

#define TELLING_OFFSET UINT64_C(0x53494d50000)

void other_programs_announce(int fd) {
    long page = SYSCALL(mmap, 0, page_size(), PROT_NONE, MAP_PRIVATE, fd, TELLING_OFFSET);
    if (!failed(page))
        vm_protect_range((void *)page, page_size());
}

static bool read_link(char target[LAUNCH_PATH_SIZE], int directory, const char *link) {
    long length = SYSCALL(readlinkat, directory, link, target, LAUNCH_PATH_SIZE - 1);
    target[length < 0 ? 0 : length] = 0;
    return length > 0;
}

static bool leads_to_runtime(int directory, const char *link) {
    char theirs[LAUNCH_PATH_SIZE], ours[LAUNCH_PATH_SIZE];
    return read_link(theirs, directory, link) &&
           read_link(ours, AT_FDCWD, "/proc/thread-self/exe") && !strcmp(theirs, ours);
}

static bool keep_if_announced(const char *line, void *context) {
    struct other_program *found = context;
    struct mapping mapping = mappings_parse(line);
    if (mapping.offset != TELLING_OFFSET)
        return true;
    format(found->path, sizeof found->path, "%s", mapping.name);
    found->inode = mapping.inode;
    return false;
}

/* A runtime that has only just been executed has not announced its program yet. */
bool other_programs_find(struct other_program *found, int directory, const char *link) {
    enum { PAUSE_NS = 1000000, MOST_PAUSES = 1000 };
    char maps[LAUNCH_PATH_SIZE + sizeof "maps"];
    size_t folder_length = format(maps, LAUNCH_PATH_SIZE, "%s", link) - strlen("exe");
    memcpy(maps + folder_length, "maps", sizeof "maps");
    *found->path = 0;
    for (unsigned pauses = 0; pauses < MOST_PAUSES && leads_to_runtime(directory, link) &&
                              lines_visit(directory, maps, keep_if_announced, found);
         pauses++) {
        if (*found->path)
            return true;
        SYSCALL(nanosleep, &(struct timespec){.tv_nsec = PAUSE_NS}, NULL);
    }
    return false;
}

void other_programs_run_instead(const char *path, char **arguments, char **environment) {
    struct other_program meant;
    if (path && !strcmp(base_name(path), "exe") && other_programs_find(&meant, AT_FDCWD, path))
        SYSCALL(execve, meant.path, arguments, environment);
}
