/* Shows the guest its own program in /proc/self/exe, and its own vector in /proc/self/auxv. Runs in
 * a system call of the guest's, without the vm's lock.
 *
 * Most calls go to the kernel first, and are made again if the path turns out to be one of those
 * two. The path is read with a copy that may fail, since another thread can unmap it meanwhile. */
#include "vm/linux/proc_self.h"

#include "vm/linux/signal_catch.h"
#include "vm/linux/syscalls.h"
#include "vm/load/file_names.h"
#include "vm/load/module.h"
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

/* Our entries have short names. A path that is longer than this, or unreadable, is left empty. */
enum { OWN_PATH_SIZE = 64 };

static void read_path(char path[OWN_PATH_SIZE], const struct isa_call *call) {
    uint64_t address = call->arguments[syscall_path_index(call)];
    if (!address || signal_read_string(path, address, OWN_PATH_SIZE))
        *path = 0;
}

static bool names_program(const struct isa_call *call) {
    char path[OWN_PATH_SIZE];
    read_path(path, call);
    return names_own(syscall_path_directory(call), path, "exe");
}

/* This one must look first, or the kernel would leave the runtime's path in the buffer. */
long proc_self_read_link(struct vm_thread *thread, struct isa_call *call) {
    (void)thread;
    const uint64_t *a = call->arguments + syscall_path_index(call);
    if ((int)a[2] <= 0 || !names_program(call))
        return isa_guest_call(call);
    size_t size = lesser((uint32_t)a[2], strlen(program_path));
    return vm_write(a[1], program_path, size) ? (long)size : -EFAULT;
}

static long repeat_with_program(const struct isa_call *call) {
    struct isa_call repeated = *call;
    repeated.arguments[syscall_path_index(call)] = (uintptr_t)program_path;
    return system_call(&repeated);
}

static long open_file(struct vm_thread *thread, const struct isa_call *call, int flags) {
    long fd = syscalls_pass_on(thread, call);
    if (fd < 0)
        return fd;
    char path[OWN_PATH_SIZE];
    int directory = syscall_path_directory(call);
    read_path(path, call);
    file_names_note_open((int)fd, call->arguments[syscall_path_index(call)]);
    bool is_program = !(flags & O_NOFOLLOW) && names_own(directory, path, "exe");
    if (!is_program && !names_own(directory, path, "auxv"))
        return fd;
    SYSCALL(close, fd);
    if (!is_program)
        return open_copy("auxv", auxiliary, auxiliary_size, flags);
    fd = proc_self_open_lost_program(program_path, flags);
    return fd == -EEXIST ? repeat_with_program(call) : fd;
}

long proc_self_open(struct vm_thread *thread, struct isa_call *call) {
    return open_file(thread, call, (int)call->arguments[syscall_path_index(call) + 1]);
}

long proc_self_openat2(struct vm_thread *thread, struct isa_call *call) {
    uint64_t flags = 0; /* the first field of struct open_how */
    vm_read(&flags, call->arguments[2], sizeof flags);
    return open_file(thread, call, (int)flags);
}

static long get_status(struct vm_thread *thread, const struct isa_call *call, uint64_t flags) {
    long result = syscalls_pass_on(thread, call);
    return !result && !(flags & AT_SYMLINK_NOFOLLOW) && names_program(call)
               ? repeat_with_program(call)
               : result;
}

long proc_self_stat(struct vm_thread *thread, struct isa_call *call) {
    return get_status(thread, call, 0);
}

long proc_self_fstatat(struct vm_thread *thread, struct isa_call *call) {
    return get_status(thread, call, call->arguments[3]);
}

long proc_self_statx(struct vm_thread *thread, struct isa_call *call) {
    return get_status(thread, call, call->arguments[2]);
}
