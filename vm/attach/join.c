/* Takes over the threads of a running process, as plan.h describes. Until the gate is open, nothing
 * is done that attach_abandon cannot undo, and the guest's memory is not read, since a fault would
 * be fatal. Runs with every signal blocked. */
#include "vm/attach/attach.h"

#include "vm/code/cache.h"
#include "vm/code/dispatch.h"
#include "vm/linux/limits.h"
#include "vm/linux/signal_catch.h"
#include "vm/load/code_ranges.h"
#include "vm/start.h"
#include "vm/tool.h"

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

struct attach_plan *attach_plan;

static struct launch *launch;
static struct vm_thread *first_thread; /* once it is installed */
static long connection = -1;
static uint32_t others_may_start;
static bool has_taken_over;

/* Others close some of these, and after that the number may be the guest's. */
static struct {
    int fd;
    uint64_t device, inode;
} received[ATTACH_DESCRIPTORS];

static struct attach_thread *planned_threads(void) {
    return (struct attach_thread *)attach_plan->threads;
}

static void close_received(void) {
    for (size_t i = 0; i < LENGTH_OF(received); i++) {
        struct stat now = {0};
        if (received[i].inode && !SYSCALL(fstat, received[i].fd, &now) &&
            now.st_dev == received[i].device && now.st_ino == received[i].inode)
            SYSCALL(close, received[i].fd);
        received[i].inode = 0;
    }
}

static void answer(const struct attach_answer *answer) {
    SYSCALL(sendto, connection, answer, sizeof *answer, MSG_NOSIGNAL, NULL, 0);
}

static _Noreturn void abandon(const char *failure, long error) {
    static uint32_t users = 1;
    struct attach_answer refusal = {.error = (int32_t)error};
    format(refusal.failure, sizeof refusal.failure, "%s", failure);
    close_received();
    answer(&refusal);
    SYSCALL(close, connection);
    if (first_thread) {
        SYSCALL(sigaltstack, &first_thread->alternate_stack, NULL);
        isa_thread_uninstall(&first_thread->cpu);
    }
    isa_exit_to_program(&attach_plan->exits,
                        native_frame_address(planned_threads()->native.frame.stack_pointer), &users,
                        attach_plan->arena, attach_plan->arena_size);
}

void attach_abandon(const char *failure, long error) {
    if (!has_taken_over)
        abandon(failure, error);
}

static void require(long result, const char *what) {
    if (result < 0)
        abandon(what, -result);
}

static void receive(int *fds, size_t count) {
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(ATTACH_DESCRIPTORS * sizeof(int))];
    } control = {0};
    char byte;
    struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(count * sizeof *fds)};
    long size = SYSCALL(recvmsg, connection, &message, MSG_CMSG_CLOEXEC);
    require(size ? size : -EPIPE, "hear from simprof");
    size_t got = control.header.cmsg_type == SCM_RIGHTS
                     ? (control.header.cmsg_len - CMSG_LEN(0)) / sizeof *fds
                     : 0;
    memcpy(fds, CMSG_DATA(&control.header), got * sizeof *fds);
    for (size_t i = 0; got < count && i < got; i++)
        SYSCALL(close, fds[i]);
    require(got < count ? -EMFILE : 0, "take a descriptor");
}

static void add_mapping(const struct attach_mapping *mapping) {
    struct code_range range = {.start = mapping->start,
                               .end = mapping->end,
                               .executable = true,
                               .writable = mapping->is_writable,
                               .shared = mapping->is_shared};
    const char *path = (const char *)mapping->path;
    if (mapping->has_file) {
        int fd = -1;
        receive(&fd, 1);
        range.module = module_for_file(fd, path, range.start, range.end, mapping->file_offset);
        SYSCALL(close, fd);
    }
    if (mapping->is_vdso)
        range.module = module_for_vdso(range.start, &(uint64_t){0});
    if (!range.module)
        tool_jit_file_found(path);
    code_ranges_add(range);
}

/* Run by the thread itself. */
static long install(struct vm_thread *thread) {
    SYSCALL(sigaltstack, NULL, &thread->alternate_stack);
    return thread_install(thread);
}

static void give_thread(struct attach_thread *planned, struct vm_thread *thread) {
    require(thread ? 0 : -ENOMEM, "make room for its threads");
    isa_take_registers(&thread->cpu, &planned->native);
    thread->owns_process = true;
    thread->shares_descriptors = attach_plan->thread_count > 1;
    planned->thread = (uintptr_t)thread;
    planned->stack_top = (uintptr_t)thread_stack_top(thread);
}

/* With the vm's lock. */
static struct vm_place place_of(uint64_t address, bool wants_function) {
    const struct code_range *range = code_ranges_find(address);
    if (!range || !range->module)
        return (struct vm_place){address, 0};
    uint64_t function = module_function_start(range->module, address);
    return (struct vm_place){wants_function ? function : address, range->module->id};
}

static uint64_t site_of(const struct attach_call *call) {
    uint8_t before[8];
    if (call->interrupted)
        return call->interrupted;
    bool is_read = vm_read(before, call->return_address - sizeof before, sizeof before);
    return call->return_address - greater(is_read ? isa_final_call_length(before) : 0, 1);
}

static void show_open_calls(struct vm_thread *thread, const struct attach_thread *planned) {
    size_t count = planned->call_count, size = (count + 1) * sizeof(struct vm_open_call);
    struct vm_open_call *open = system_reserve(size, PROT_READ | PROT_WRITE);
    const struct attach_call *calls = (const struct attach_call *)planned->calls;
    count = open ? count : 0;
    signal_allow_faults(thread);
    vm_lock(thread);
    place_of(thread->cpu.pc, true); /* the tool hears of the module even if no caller is known */
    for (size_t i = 0; i < count; i++)
        open[i] = (struct vm_open_call){
            place_of(site_of(&calls[i]), false), place_of(calls[i].address, true),
            calls[i].stack_pointer - ISA_CALL_PUSH, calls[i].return_address};
    vm_unlock();
    tool_thread_adopted(thread, open, count);
    signal_set_mask(UINT64_MAX);
}

static void start_thread(const struct attach_thread *planned) {
    struct vm_thread *thread = (struct vm_thread *)planned->thread;
    __atomic_store_n(&thread->is_known, true, __ATOMIC_RELEASE);
    tool_thread_started(thread);
    thread->has_started = true;
    show_open_calls(thread, planned);
    attach_resume_wait(thread, &planned->native);
    signal_set_mask(planned->native.frame.mask);
}

/* Where the other threads go from the gate. */
static _Noreturn void run_thread(const struct attach_thread *planned) {
    struct vm_thread *thread = (struct vm_thread *)planned->thread;
    long result = install(thread);
    RUNTIME_CHECK(result == 0); /* it has worked for the first thread */
    while (!__atomic_load_n(&others_may_start, __ATOMIC_ACQUIRE))
        SYSCALL(futex, &others_may_start, FUTEX_WAIT_PRIVATE, 0, NULL);
    thread->signals = first_thread->signals;
    thread->limits = first_thread->limits;
    start_thread(planned);
    dispatch(thread);
}

static void prepare(struct vm_thread *thread) {
    const struct attach_mapping *mappings = (const struct attach_mapping *)attach_plan->mappings;
    first_thread = thread;
    require(install(thread), "set up its first thread");
    start_decoder(launch);
    close_received();
    vm_lock(thread);
    for (size_t i = 0; i < attach_plan->mapping_count; i++)
        add_mapping(&mappings[i]);
    for (size_t i = 1; i < attach_plan->thread_count; i++)
        give_thread(&planned_threads()[i], thread_allocate());
    vm_unlock();
}

static void run_first_thread(void *argument) {
    struct vm_thread *thread = argument;
    char byte;
    prepare(thread);
    answer(&(struct attach_answer){.thread_entry = (uintptr_t)run_thread});
    bool is_watched = SYSCALL(recvfrom, connection, &byte, 1, 0, NULL, NULL) == 1;
    if (__atomic_load_n(&attach_plan->gate, __ATOMIC_ACQUIRE) != ATTACH_GATE_OPEN)
        abandon("hear from simprof", EPIPE);

    has_taken_over = true;
    SYSCALL(close, connection);
    if (!is_watched)
        attach_end();
    signals_take_over(thread, ATTACH_SIGNALS, SIGNAL_BIT(ATTACH_KICK_SIGNAL));
    tool_process_started((const char *)attach_plan->program, (char **)attach_plan->arguments,
                         (char **)attach_plan->environment);
    /* Linux gives a process's signals to its first thread if it can, and programs rely on that. So
     * this one unblocks them before the others do. */
    start_thread(planned_threads());
    __atomic_store_n(&others_may_start, true, __ATOMIC_RELEASE);
    SYSCALL(futex, &others_may_start, FUTEX_WAKE_PRIVATE, INT32_MAX);
    dispatch(thread);
}

static void connect_to_simprof(void) {
    int fds[ATTACH_DESCRIPTORS_SENT] = {0};
    require(SYSCALL(socketpair, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, attach_plan->sockets),
            "make a socket");
    connection = attach_plan->sockets[0];
    SYSCALL(close, attach_plan->sockets[1]);
    receive(fds, LENGTH_OF(fds));
    for (size_t i = 0; i < LENGTH_OF(fds); i++) {
        struct stat status = {0};
        SYSCALL(fstat, fds[i], &status);
        received[i].fd = fds[i];
        received[i].device = status.st_dev;
        received[i].inode = status.st_ino;
    }
}

void attach_join(struct attach_plan *plan) {
    struct vm_options options = {0};
    attach_plan = plan;
    system_init(plan->page_size, ISA_ADDRESS_LIMIT);
    system_use_arena(plan->arena + plan->used_size, plan->arena + plan->arena_size);
    vm_protect_range((void *)plan->arena, plan->arena_size);
    connect_to_simprof();
    launch = tool_join(received[ATTACH_RECORD].fd, received[ATTACH_DOORBELL].fd, &options);
    require(launch ? 0 : -ENOMEM, "map its record");
    SYSCALL(close, options.tool_fd);
    launch->decoder_fd = received[ATTACH_DECODER].fd;
    struct vm_thread *thread = cache_init(options.code_cache_size, 0) ? thread_allocate() : NULL;
    give_thread(planned_threads(), thread);
    memset(launch->limits, 0xff, sizeof launch->limits); /* simprof has seen that there are none */
    limits_init(thread, launch);
    isa_switch_stack(thread_stack_top(thread), run_first_thread, thread);
}
