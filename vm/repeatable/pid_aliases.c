/* See pid_aliases.h. Runs outside generated code, without the vm's lock. */
#include "vm/repeatable/pid_aliases.h"

#include "vm/repeatable/task_calls.h"
#include "vm/tool.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/ioprio.h>
#include <linux/perf_event.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/msg.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>

/* Another PID namespace gives the same pids in every run by itself. */
bool pid_aliases_are_on(void) {
    return run_state && run_state->alias_base && !task_of(vm_current_thread())->name.namespace;
}

static uint32_t magnitude(int32_t id) {
    return id < 0 ? -(uint32_t)id : (uint32_t)id;
}

static uint32_t serial_of(int32_t pid) {
    return magnitude(pid) < RUN_STATE_PID_LIMIT ? run_state->serial_of_pid[magnitude(pid)] : 0;
}

bool pid_is_of_the_run(int32_t pid) {
    return serial_of(pid) > SERIAL_OF_SIMPROF || run_state->last_serial >= RUN_STATE_ALIASES;
}

int32_t pid_to_alias(int32_t pid) {
    uint32_t serial = pid_aliases_are_on() ? serial_of(pid) : 0;
    return serial ? (int32_t)(run_state->alias_base + serial) * (pid < 0 ? -1 : 1) : pid;
}

int32_t pid_from_alias(int32_t alias) {
    uint32_t serial = pid_aliases_are_on() ? magnitude(alias) - run_state->alias_base : 0;
    int32_t pid = serial && serial < RUN_STATE_ALIASES ? run_state->pid_of_serial[serial] : 0;
    return pid ? pid * (alias < 0 ? -1 : 1) : alias;
}

/* Init keeps its pid, by which orphans know it. */
void pid_aliases_introduce(int32_t pid, uint32_t serial) {
    if (pid <= 0 || pid >= RUN_STATE_PID_LIMIT || (pid == 1 && serial == SERIAL_OF_SIMPROF))
        return;
    if (serial < RUN_STATE_ALIASES)
        run_state->pid_of_serial[serial] = pid;
    run_state->serial_of_pid[pid] = serial < RUN_STATE_ALIASES ? (uint16_t)serial : 0;
}

enum { FIRST = 1, SECOND = 2 };

static unsigned pid_arguments(const struct isa_call *call) {
    const uint64_t *a = call->arguments;
    switch (syscall_rule(call)->pids) {
    case PID_FIRST:
        return FIRST;
    case PID_FIRST_TWO:
        return FIRST | SECOND;
    case PID_SECOND:
    case PID_PTRACE:
        return SECOND;
    case PID_PERF_EVENT:
        return a[4] & PERF_FLAG_PID_CGROUP ? 0 : SECOND;
    case PID_WAITID:
        return (int)a[0] == P_PID || (int)a[0] == P_PGID ? SECOND : 0;
    case PID_PRIORITY:
        return (int)a[0] == PRIO_USER ? 0 : SECOND;
    case PID_IOPRIO:
        return (int)a[0] == IOPRIO_WHO_USER ? 0 : SECOND;
    case PID_PRCTL:
        return (int)a[0] == PR_SET_PTRACER ? SECOND : 0;
    default:
        return 0;
    }
}

static void translate_argument(uint64_t *argument) {
    int32_t pid = pid_from_alias((int32_t)*argument);
    *argument = pid == (int32_t)*argument ? *argument : (uint64_t)pid;
}

/* The id of a process's CPU clock holds the complement of its pid, above three bits. */
static void translate_clock(uint64_t *argument) {
    int32_t clock = (int32_t)*argument;
    if (clock < 0)
        *argument = (int32_t)(~(uint32_t)pid_from_alias(~(clock >> 3)) << 3 | (clock & 7));
}

void pid_aliases_in_arguments(struct isa_call *call) {
    if (!pid_aliases_are_on())
        return;
    uint64_t *a = call->arguments;
    unsigned which = pid_arguments(call);
    if (which & FIRST)
        translate_argument(&a[0]);
    if (which & SECOND)
        translate_argument(&a[1]);
    enum syscall_pids pids = syscall_rule(call)->pids;
    if (pids == PID_FCNTL && (int)a[1] == F_SETOWN)
        translate_argument(&a[2]);
    if (pids == PID_IN_CLOCK || pids == PID_TIMER_CREATE)
        translate_clock(&a[0]);
}

/* The guest's structure may be read-only, so the kernel gets a copy. */
static void pass_copy(uint64_t *argument, void *copy, size_t size, size_t pid_offset) {
    int32_t *pid = (int32_t *)((char *)copy + pid_offset);
    if (*argument && vm_read(copy, *argument, size) && pid_from_alias(*pid) != *pid) {
        *pid = pid_from_alias(*pid);
        *argument = (uintptr_t)copy;
    }
}

enum { CONTROL_SIZE = 2048 };

struct copies {
    union {
        int32_t pid;
        struct f_owner_ex owner;
        struct sigevent event;
        struct __user_cap_header_struct capabilities;
        struct msghdr message;
    };
    _Alignas(struct cmsghdr) char control[CONTROL_SIZE];
};

/* Returns whether the message has credentials, which are then translated in the copies. */
static bool translate_credentials(uint64_t message, struct copies *copies,
                                  int32_t (*translate)(int32_t)) {
    struct msghdr *header = &copies->message;
    if (!vm_read(header, message, sizeof *header) || header->msg_controllen > CONTROL_SIZE ||
        !vm_read(copies->control, (uintptr_t)header->msg_control, header->msg_controllen))
        return false;
    bool found = false;
    for (size_t at = 0; at + CMSG_LEN(sizeof(pid_t)) <= header->msg_controllen;) {
        struct cmsghdr *part = (struct cmsghdr *)(copies->control + at);
        if (part->cmsg_len < sizeof *part || part->cmsg_len > CONTROL_SIZE)
            break;
        if (part->cmsg_level == SOL_SOCKET && part->cmsg_type == SCM_CREDENTIALS) {
            struct ucred *credentials = (struct ucred *)CMSG_DATA(part);
            credentials->pid = translate(credentials->pid);
            found = true;
        }
        at += CMSG_ALIGN(part->cmsg_len);
    }
    return found;
}

static void translate_in_place(uint64_t message, struct copies *copies,
                               int32_t (*translate)(int32_t)) {
    if (translate_credentials(message, copies, translate))
        vm_write((uintptr_t)copies->message.msg_control, copies->control,
                 copies->message.msg_controllen);
}

static void translate_messages(uint64_t messages, uint32_t count, struct copies *copies,
                               int32_t (*translate)(int32_t)) {
    for (uint32_t i = 0; i < lesser(count, UIO_MAXIOV); i++)
        translate_in_place(messages + i * sizeof(struct mmsghdr), copies, translate);
}

static void translate_inputs(struct isa_call *call, struct copies *copies) {
    uint64_t *a = call->arguments;
    uint32_t request = (uint32_t)a[1];
    switch (syscall_rule(call)->pids) {
    case PID_IOCTL:
        if (request == TIOCSPGRP || request == FIOSETOWN || request == SIOCSPGRP)
            pass_copy(&a[2], copies, sizeof copies->pid, 0);
        break;
    case PID_FCNTL:
        if (request == F_SETOWN_EX)
            pass_copy(&a[2], copies, sizeof copies->owner, offsetof(struct f_owner_ex, pid));
        break;
    case PID_TIMER_CREATE:
        pass_copy(&a[1], copies, sizeof copies->event, offsetof(struct sigevent, _sigev_un._tid));
        break;
    case PID_CAPABILITIES:
        pass_copy(&a[0], copies, sizeof copies->capabilities,
                  offsetof(struct __user_cap_header_struct, pid));
        break;
    case PID_SENDMMSG: /* too many to copy, so they are changed, and changed back afterwards */
        translate_messages(a[1], (uint32_t)a[2], copies, pid_from_alias);
        break;
    case PID_SENDMSG:
        if (translate_credentials(a[1], copies, pid_from_alias)) {
            copies->message.msg_control = copies->control;
            a[1] = (uintptr_t)&copies->message;
        }
        break;
    default:
        break;
    }
}

static void show_alias(uint64_t address) {
    int32_t pid;
    if (vm_read(&pid, address, sizeof pid) && pid_to_alias(pid) != pid)
        vm_write(address, &(int32_t){pid_to_alias(pid)}, sizeof pid);
}

/* libc keeps a thread's id beside its thread pointer, and puts that copy into futexes whose owner
 * the kernel must know. */
static bool is_in_libc(uint64_t address, uint64_t thread_pointer) {
    return address - thread_pointer + ISA_SMALLEST_PAGE < 2 * ISA_SMALLEST_PAGE;
}

static void show_stored_alias(const struct clone_places *places, uint64_t address) {
    if (address && !is_in_libc(address, places->thread_pointer))
        show_alias(address);
}

void pid_aliases_child_started(const struct vm_thread *thread) {
    show_stored_alias(&thread->turn.places, thread->turn.places.in_child);
}

void pid_aliases_child_made(const struct vm_thread *thread) {
    show_stored_alias(&thread->turn.child_places, thread->turn.child_places.in_parent);
}

/* libc gets its copy of the first thread's id from the program's first set_tid_address. */
static bool is_asked_by_libc(uint64_t word) {
    static uint64_t first_word;
    first_word = first_word ? first_word : word;
    return word == first_word;
}

void pid_aliases_in_signal(siginfo_t *info) {
    int code = info->si_code;
    if ((info->si_signo == SIGCHLD && code > 0) || code == SI_USER || code == SI_TKILL ||
        code == SI_QUEUE || code == SI_MESGQ)
        info->si_pid = pid_to_alias(info->si_pid);
}

static void show_aliases_in_signal(uint64_t address) {
    siginfo_t info;
    if (!address || !vm_read(&info, address, sizeof info))
        return;
    pid_aliases_in_signal(&info);
    vm_write(address, &info, sizeof info);
}

/* The ioctl of Linux 6.13 that describes a pidfd. Its structure, whose size may grow, has the ids
 * of the thread, the process and the parent in a row. */
enum { PIDFD_GET_INFO_NUMBER = 0xff0b, FIRST_ID_IN_INFO = 16, IDS_IN_INFO = 3 };

static void translate_outputs(const struct isa_call *call, long result, struct copies *copies) {
    const uint64_t *a = call->arguments;
    uint32_t request = (uint32_t)a[1];
    switch (syscall_rule(call)->pids) {
    case PID_WAITID:
        show_aliases_in_signal(a[2]);
        break;
    case PID_SIGTIMEDWAIT:
        show_aliases_in_signal(a[1]);
        break;
    case PID_IOCTL:
        if (request == TIOCGPGRP || request == TIOCGSID || request == FIOGETOWN ||
            request == SIOCGPGRP)
            show_alias(a[2]);
        for (unsigned i = 0; (uint16_t)request == PIDFD_GET_INFO_NUMBER && i < IDS_IN_INFO; i++)
            show_alias(a[2] + FIRST_ID_IN_INFO + i * sizeof(pid_t));
        break;
    case PID_FCNTL:
        if (request == F_GETOWN_EX)
            show_alias(a[2] + offsetof(struct f_owner_ex, pid));
        if (request == F_GETLK || request == F_OFD_GETLK)
            show_alias(a[2] + offsetof(struct flock, l_pid));
        break;
    case PID_GETSOCKOPT:
        if (request == SOL_SOCKET && (int)a[2] == SO_PEERCRED)
            show_alias(a[3] + offsetof(struct ucred, pid));
        break;
    case PID_PTRACE:
        if (a[0] == PTRACE_GETSIGINFO)
            show_aliases_in_signal(a[3]);
        break;
    case PID_RECVMMSG:
        translate_messages(a[1], (uint32_t)result, copies, pid_to_alias);
        break;
    case PID_RECVMSG:
        translate_in_place(a[1], copies, pid_to_alias);
        break;
    case PID_SHMCTL:
        if (request == IPC_STAT || request == SHM_STAT) {
            show_alias(a[2] + offsetof(struct shmid_ds, shm_cpid));
            show_alias(a[2] + offsetof(struct shmid_ds, shm_lpid));
        }
        break;
    case PID_MSGCTL:
        if (request == IPC_STAT || request == MSG_STAT) {
            show_alias(a[2] + offsetof(struct msqid_ds, msg_lspid));
            show_alias(a[2] + offsetof(struct msqid_ds, msg_lrpid));
        }
        break;
    default:
        break;
    }
}

static bool returns_pid(const struct isa_call *call) {
    switch (syscall_rule(call)->pids) {
    case PID_FCNTL:
        return (int)call->arguments[1] == F_GETOWN;
    case PID_CLEARED_AT_EXIT:
        return !is_asked_by_libc(call->arguments[0]);
    case PID_SEMCTL:
        return (int)call->arguments[2] == GETPID;
    default:
        return syscall_rule(call)->returns_pid;
    }
}

long pid_aliases_call(struct vm_thread *thread, struct isa_call *call) {
    if (!pid_aliases_are_on())
        return task_calls_carry_out(thread, call);
    struct copies copies;
    translate_inputs(call, &copies);
    long result = task_calls_carry_out(thread, call);
    if (syscall_rule(call)->pids == PID_SENDMMSG)
        translate_messages(call->arguments[1], (uint32_t)call->arguments[2], &copies, pid_to_alias);
    if (failed(result))
        return result;
    translate_outputs(call, result, &copies);
    return returns_pid(call) ? pid_to_alias((int32_t)result) : result;
}
