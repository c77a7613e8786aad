/* The calls for which a process keeps its turn (turns.h). Leaving one out only costs time. */
#include "vm/repeatable/local_calls.h"

#include <fcntl.h>
#include <sys/stat.h>

static bool is_plain_or_missing(uint64_t directory, uint64_t path, int flags) {
    struct stat status = {0};
    return SYSCALL(newfstatat, directory, path, &status, flags) || S_ISREG(status.st_mode) ||
           S_ISDIR(status.st_mode);
}

bool call_is_lone(const struct isa_call *call) {
    const uint64_t *a = call->arguments;
    switch (call->number) {
#ifdef SYS_access
    case SYS_access:
    case SYS_readlink:
    case SYS_getpgrp:
    case SYS_time:
#endif
    case SYS_brk:
    case SYS_mmap:
    case SYS_munmap:
    case SYS_mremap:
    case SYS_mprotect:
    case SYS_madvise:
    case SYS_rt_sigaction:
    case SYS_rt_sigprocmask:
    case SYS_clock_gettime:
    case SYS_gettimeofday:
    case SYS_getrusage:
    case SYS_getrandom:
    case SYS_getpid:
    case SYS_getppid:
    case SYS_gettid:
    case SYS_getuid:
    case SYS_geteuid:
    case SYS_getgid:
    case SYS_getegid:
    case SYS_prlimit64:
    case SYS_uname:
    case SYS_sysinfo:
    case SYS_set_tid_address:
    case SYS_set_robust_list:
    case SYS_rseq:
    case SYS_fstat:
    case SYS_newfstatat:
    case SYS_statx:
    case SYS_faccessat:
    case SYS_faccessat2:
    case SYS_readlinkat:
    case SYS_getdents64:
    case SYS_getcwd:
    case SYS_chdir:
    case SYS_lseek:
    case SYS_pipe2:
        return true;
    case SYS_fcntl:
        return (int)a[1] != F_SETLKW && (int)a[1] != F_OFD_SETLKW;
    case SYS_openat:
        return is_plain_or_missing(a[0], a[1], 0);
    case SYS_read:
    case SYS_pread64:
    case SYS_write:
    case SYS_pwrite64:
    case SYS_ioctl:
    case SYS_close:
        return is_plain_or_missing(a[0], (uintptr_t) "", AT_EMPTY_PATH);
    default:
        return false;
    }
}
