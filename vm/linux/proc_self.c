/* Paths are looked at once the kernel has accepted them, and so are known to be readable. */
#include "vm/linux/proc_self.h"

#include "vm/linux/signal_catch.h"
#include "vm/load/file_names.h"
#include "vm/load/module.h"
#include "vm/repeatable/repeatable.h"
#include "vm/tool.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

static char program_path[LAUNCH_PATH_SIZE];
static struct stat program_status;
static Elf64_auxv_t auxiliary[64];
static size_t auxiliary_size;

void proc_self_init(int fd, const char *program, const Elf64_auxv_t *auxiliary_vector) {
    SYSCALL(fstat, fd, &program_status);
    format(program_path, sizeof program_path, "%s", program);
    size_t count = 0;
    while (auxiliary_vector[count++].a_type != AT_NULL && count < LENGTH_OF(auxiliary))
        continue;
    auxiliary_size = count * sizeof *auxiliary;
    memcpy(auxiliary, auxiliary_vector, auxiliary_size);
}

/* Whether the path names this entry of this process's folder in /proc, or of a thread's. */
static bool names_own(int directory, const char *path, const char *entry) {
    char whole[96];
    if (*path != '/' && !strcmp(base_name(path), entry)) {
        long length = directory == AT_FDCWD ? SYSCALL(getcwd, whole, sizeof whole / 2) - 1
                                            : descriptor_path(directory, whole, sizeof whole / 2);
        if (length <= 0)
            return false;
        format(whole + length, sizeof whole - length, "/%s", path);
        path = whole + (length == 1);
    }
    const char *folder = after_prefix(path, "/proc/"), *rest;
    if (!folder || strcmp(base_name(path), entry) != 0)
        return false;
    if (!(rest = after_prefix(folder, "self")) && !(rest = after_prefix(folder, "thread-self"))) {
        rest = folder;
        long id = (long)parse_number(&rest, 10);
        if (SYSCALL(tgkill, SYSCALL(getpid, 0), id, 0))
            return false;
    }
    const char *thread = after_prefix(rest, "/task/");
    if (thread && parse_number(&thread, 10))
        rest = thread;
    char unused;
    return rest + 1 == base_name(path) &&
           SYSCALL(readlinkat, AT_FDCWD, "/proc/self", &unused, 1) > 0;
}

static long open_copy(const char *name, const void *bytes, size_t size, int flags) {
    long fd = SYSCALL(memfd_create, name, flags & O_CLOEXEC ? MFD_CLOEXEC : 0);
    if (fd < 0 || (size_t)SYSCALL(pwrite64, fd, bytes, size, 0) == size)
        return fd;
    SYSCALL(close, fd);
    return -ENOMEM;
}

const char *proc_self_resolve(int directory, const char *path) {
    return names_own(directory, path, "exe") ? program_path : path;
}

long proc_self_open_lost_program(const char *resolved, int flags) {
    struct stat now = {0};
    const struct elf_view *view = module_program_view();
    if (resolved != program_path || !view->bytes ||
        (!SYSCALL(newfstatat, AT_FDCWD, program_path, &now, 0) &&
         now.st_dev == program_status.st_dev && now.st_ino == program_status.st_ino))
        return -EEXIST;
    return open_copy(base_name(program_path), view->bytes, view->size, flags);
}

/* A path is a call's first argument, or its second, after a directory. */
static int directory_of(const struct isa_call *call, unsigned path_index) {
    return path_index ? (int)call->arguments[0] : AT_FDCWD;
}

/* This one must know beforehand, or the kernel would leave our own path in the buffer. */
static long read_link(const struct isa_call *call, unsigned path_index) {
    const uint64_t *a = call->arguments + path_index;
    char path[64];
    if ((int)a[2] <= 0 || signal_read_string(path, a[0], sizeof path) ||
        !names_own(directory_of(call, path_index), path, "exe"))
        return isa_guest_call(call);
    size_t size = lesser((uint32_t)a[2], strlen(program_path));
    return vm_write(a[1], program_path, size) ? (long)size : -EFAULT;
}

static long repeat_with_program(const struct isa_call *call, unsigned path_index) {
    struct isa_call repeated = *call;
    repeated.arguments[path_index] = (uintptr_t)program_path;
    return system_call(&repeated);
}

static long open_file(const struct isa_call *call, unsigned path_index, int flags, long fd) {
    const char *path = (const char *)call->arguments[path_index];
    int directory = directory_of(call, path_index);
    file_names_note_open((int)fd, (uintptr_t)path);
    bool is_program = !(flags & O_NOFOLLOW) && names_own(directory, path, "exe");
    if (!is_program && !names_own(directory, path, "auxv"))
        return fd;
    SYSCALL(close, fd);
    if (!is_program)
        return open_copy("auxv", auxiliary, auxiliary_size, flags);
    fd = proc_self_open_lost_program(program_path, flags);
    return fd == -EEXIST ? repeat_with_program(call, path_index) : fd;
}

static long get_status(const struct isa_call *call, unsigned path_index, uint64_t flags) {
    const char *path = (const char *)call->arguments[path_index];
    return path && !(flags & AT_SYMLINK_NOFOLLOW) &&
                   names_own(directory_of(call, path_index), path, "exe")
               ? repeat_with_program(call, path_index)
               : 0;
}

long proc_self_make_call(const struct isa_call *call) {
    const uint64_t *a = call->arguments;
#ifdef SYS_readlink
    if (call->number == SYS_readlink)
        return read_link(call, 0);
#endif
    if (call->number == SYS_readlinkat)
        return read_link(call, 1);
    long result = repeatable_call(call);
    if (result < 0)
        return result;
    switch (call->number) {
#ifdef SYS_open
    case SYS_open:
        return open_file(call, 0, (int)a[1], result);
    case SYS_stat:
        return get_status(call, 0, 0);
#endif
    case SYS_openat:
        return open_file(call, 1, (int)a[2], result);
    case SYS_openat2:
        return open_file(call, 1, *(const int *)a[2], result);
    case SYS_newfstatat:
        return get_status(call, 1, a[3]);
    case SYS_statx:
        return get_status(call, 1, a[2]);
    default:
        return result;
    }
}
