/* Opens the file that an exec names, checks its permissions and follows "#!" lines. Runs in the
 * guest's exec, or at start-up. */
#include "vm/load/program.h"

#include "vm/linux/proc_self.h"
#include "vm/load/module.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

static bool gains_privileges(int fd, const struct stat *status) {
    long user = SYSCALL(geteuid, 0);
    struct statfs mount = {0};
    bool asks = (status->st_mode & S_ISUID && status->st_uid != user) ||
                ((status->st_mode & (S_ISGID | S_IXGRP)) == (S_ISGID | S_IXGRP) &&
                 status->st_gid != SYSCALL(getegid, 0)) ||
                (user && SYSCALL(fgetxattr, fd, "security.capability", 0, 0) > 0);
    return asks && SYSCALL(prctl, PR_GET_NO_NEW_PRIVS) != 1 &&
           (SYSCALL(fstatfs, fd, &mount) || !(mount.f_flags & MS_NOSUID));
}

/* Since Linux 6.8 an exec opens its file before it reads its arguments. So one that must fail for
 * its arguments still shows whether a security module would let the file run. */
bool program_is_forbidden(int fd) {
    const uint64_t unreadable = -page_size();
    return SYSCALL(execveat, fd, "", unreadable, unreadable, AT_EMPTY_PATH) == -EACCES;
}

/* Returns a descriptor or a negative errno. */
static long open_executable(struct program *program, int directory, const char *path, int flags,
                            struct stat *status) {
    char own_descriptor[48];
    long result =
        flags & AT_SYMLINK_NOFOLLOW ? -EEXIST : proc_self_open_lost_program(path, O_CLOEXEC);
    if (result != -EEXIST)
        return result;
    result = SYSCALL(newfstatat, directory, path, status, flags);
    if (result)
        return result;
    if (!S_ISREG(status->st_mode))
        return S_ISLNK(status->st_mode) ? -ELOOP : -EACCES;
    if (!*path) {
        format(own_descriptor, sizeof own_descriptor, "/proc/thread-self/fd/%d", directory);
        path = own_descriptor;
    }
    result = SYSCALL(faccessat2, directory, path, X_OK, AT_EACCESS);
    if (result == -ENOSYS || result == -EPERM) /* an old kernel, or a container's old filter */
        result = SYSCALL(faccessat, directory, path, X_OK);
    if (result == -ENOENT && path == own_descriptor) /* there is no /proc */
        return status->st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)
                   ? SYSCALL(fcntl, directory, F_DUPFD_CLOEXEC, 0)
                   : -EACCES;
    if (result)
        return result;
    result = SYSCALL(openat, directory, path, O_RDONLY | O_CLOEXEC);
    if (result >= 0 && program_is_forbidden((int)result)) {
        SYSCALL(close, result);
        return -EACCES;
    }
    if (result == -EACCES)
        program->why_native = "it cannot be read";
    else if (result == -EMFILE || result == -ENFILE)
        program->why_native = "no file descriptor is free";
    return result;
}

static bool is_blank(char letter) {
    return letter == ' ' || letter == '\t';
}

/* Puts the interpreter and its one optional argument at the front. Returns the interpreter. */
static const char *split_script_line(struct program *program, char *line) {
    char *name = line + 2, *end = name;
    while (*end && *end != '\n')
        end++;
    bool is_cut = end == line + SCRIPT_LINE_SIZE;
    end -= is_cut;
    while (end > name && is_blank(end[-1]))
        end--, is_cut = false;
    *end = 0;
    while (is_blank(*name))
        name++;
    char *argument = name;
    while (*argument && !is_blank(*argument))
        argument++;
    if (!*name || (is_cut && !*argument))
        return NULL;
    while (is_blank(*argument))
        *argument++ = 0;
    unsigned added = *argument ? 2 : 1;
    memmove(program->prefix + added, program->prefix,
            program->prefix_count * sizeof *program->prefix);
    program->prefix_count += added;
    program->prefix[added - 1] = argument;
    program->prefix[0] = name;
    return name;
}

static bool refuse(struct program *program, enum launch_failure failure, long error,
                   const char *culprit) {
    if (program->fd >= 0)
        SYSCALL(close, program->fd);
    program->failure = failure;
    program->error = (int)-error;
    format(program->culprit, sizeof program->culprit, "%s", culprit);
    return false;
}

static long check_interpreter(struct program *program, const char *path) {
    struct stat status = {0};
    Elf64_Ehdr header = {0};
    long fd = open_executable(program, AT_FDCWD, path, 0, &status);
    if (fd < 0)
        return fd;
    long size = SYSCALL(pread64, fd, &header, sizeof header, 0);
    SYSCALL(close, fd);
    if (size != sizeof header)
        return -EIO;
    return memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_machine != ISA_ELF_MACHINE
               ? -ELIBBAD
               : 0;
}

static bool check_elf(struct program *program, const char *path, const struct stat *status) {
    struct elf_view view;
    int error = ENOEXEC;
    enum launch_failure failure = module_view_file(&view, program->fd, &error);
    if (failure)
        return refuse(program, failure, -error, path);
    const char *interpreter = elf_interpreter(&view);
    long result = interpreter ? check_interpreter(program, interpreter) : 0;
    if (result)
        refuse(program, LAUNCH_NO_INTERPRETER, result, interpreter);
    module_close_view(&view);
    if (!result && gains_privileges(program->fd, status)) {
        program->why_native = "it gains privileges";
        return refuse(program, LAUNCH_ERRNO, -EPERM, path);
    }
    return !result;
}

bool program_resolve(struct program *program, int directory, const char *path, int flags) {
    char resolved[LAUNCH_PATH_SIZE];
    program->prefix_count = 0;
    program->why_native = NULL;
    for (unsigned depth = 0;; depth++) {
        struct stat status = {0};
        program->fd = (int)open_executable(program, directory, path, flags, &status);
        if (program->fd < 0)
            return refuse(program, depth ? LAUNCH_NO_INTERPRETER : LAUNCH_ERRNO, program->fd, path);
        char start[2] = "";
        SYSCALL(pread64, program->fd, start, sizeof start, 0);
        if (start[0] != '#' || start[1] != '!')
            return check_elf(program, path, &status);
        if (depth == MAX_SCRIPT_DEPTH)
            return refuse(program, LAUNCH_ERRNO, -ELOOP, path);

        char *line = memset(program->lines[depth], 0, sizeof program->lines[depth]);
        SYSCALL(pread64, program->fd, line, SCRIPT_LINE_SIZE, 0);
        const char *interpreter = split_script_line(program, line);
        if (!interpreter)
            return refuse(program, LAUNCH_NOT_EXECUTABLE, -ENOEXEC, path);
        SYSCALL(close, program->fd);
        path = proc_self_resolve(AT_FDCWD, interpreter, 0, resolved);
        directory = AT_FDCWD;
        flags = 0;
    }
}
