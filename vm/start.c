/* The runtime's entry: picks up its launch, loads the guest and hands it the kernel's stack. */
#include "vm/start.h"

#include "vm/attach/attach.h"
#include "vm/code/cache.h"
#include "vm/code/dispatch.h"
#include "vm/code/layout.h"
#include "vm/code/stress.h"
#include "vm/linux/address_space.h"
#include "vm/linux/descriptors.h"
#include "vm/linux/exec.h"
#include "vm/linux/limits.h"
#include "vm/linux/other_programs.h"
#include "vm/linux/proc_self.h"
#include "vm/linux/signals.h"
#include "vm/load/code_ranges.h"
#include "vm/load/file_names.h"
#include "vm/load/linker.h"
#include "vm/load/loader.h"
#include "vm/repeatable/fixed_addresses.h"
#include "vm/repeatable/repeatable.h"
#include "vm/snapshot/snapshot.h"
#include "vm/tool.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

/* As the kernel lays it out: a count, the arguments, the environment, the auxiliary vector. */
static struct initial_stack {
    uint64_t *start;
    char **arguments, **environment;
    Elf64_auxv_t *auxiliary;
    size_t size;
} stack;

enum { LARGEST_BREAK_GAP = 32 << 20, MOST_RESTARTS = 4 };

static struct launch *launch;
static struct vm_options options;

static void read_stack(uint64_t *start) {
    stack.start = start;
    stack.arguments = (char **)(start + 1);
    char **cursor = stack.environment = stack.arguments + *start + 1;
    while (*cursor++)
        continue;
    Elf64_auxv_t *entry = stack.auxiliary = (Elf64_auxv_t *)cursor;
    while (entry++->a_type != AT_NULL)
        continue;
    stack.size = (char *)entry - (char *)start;
}

static uint64_t *auxiliary_value(uint64_t type) {
    static uint64_t absent;
    for (Elf64_auxv_t *entry = stack.auxiliary; entry->a_type != AT_NULL; entry++)
        if (entry->a_type == type)
            return &entry->a_un.a_val;
    absent = 0;
    return &absent;
}

void vm_give_up(struct launch *report, enum launch_failure failure, long error,
                const char *culprit) {
    if (attach_is_on)
        attach_abandon(culprit, error);
    format(report->culprit, sizeof report->culprit, "%s", culprit);
    report->error = (int)error;
    report->failure = failure;
    for (;;)
        SYSCALL(exit_group, failure == LAUNCH_RUNTIME ? 125 : 126);
}

static _Noreturn void give_up(enum launch_failure failure, long error, const char *culprit) {
    vm_give_up(launch, failure, error, culprit);
}

static void require(long result, const char *what) {
    if (result < 0)
        give_up(LAUNCH_RUNTIME, -result, what);
}

static void view_or_give_up(struct elf_view *view, int fd, enum launch_failure failure,
                            const char *name) {
    int error = ENOEXEC;
    if (module_view_file(view, fd, &error))
        give_up(failure, error, name);
}

void start_decoder(struct launch *given) {
    launch = given;
    if (!SIMPROF_HAS_DECODER_LIBRARY)
        return;
    struct elf_view view;
    struct loaded_image image;
    view_or_give_up(&view, launch->decoder_fd, LAUNCH_RUNTIME, "read the decoder library");
    require(loader_map(&image, &view, launch->decoder_fd, 0, false), "map the decoder library");
    const Elf64_Phdr *dynamic = elf_find_segment(&view, PT_DYNAMIC);
    if (!dynamic || !linker_link_decoder(image.bias, (void *)(image.bias + dynamic->p_vaddr)))
        give_up(LAUNCH_RUNTIME, ELIBBAD, "link the decoder library");
    vm_protect_range((void *)image.bias, image.end - image.bias);
    module_close_view(&view);
}

/* The first launch of a run names a path. A script needs other arguments, and so another exec. */
static int open_first_program(struct vm_thread *thread) {
    static struct program program;
    uint64_t arguments = (uintptr_t)stack.arguments, environment = (uintptr_t)stack.environment;
    if (!program_resolve(&program, AT_FDCWD, launch->path, 0)) {
        if (program.why_native)
            exec_natively(
                thread,
                &(struct isa_call){SYS_execve, {(uintptr_t)launch->path, arguments, environment}},
                launch->path, program.why_native);
        give_up(program.failure, program.error, program.culprit);
    }
    if (program.prefix_count)
        give_up(LAUNCH_ERRNO,
                -exec_resolved(thread, &program, launch->path, arguments, environment),
                launch->path);
    return program.fd;
}

static uint64_t load_interpreter(const char *path, uint64_t *base) {
    struct elf_view view;
    struct loaded_image image;
    int fd = (int)SYSCALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (fd == -EMFILE) { /* the kernel would have needed no descriptor */
        uint64_t limit = limits_lift_soft(RLIMIT_NOFILE);
        fd = (int)SYSCALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
        limits_restore_soft(RLIMIT_NOFILE, limit);
    }
    view_or_give_up(&view, fd, LAUNCH_NO_INTERPRETER, path);
    file_names_note_open(fd, (uintptr_t)path);
    require(loader_map(&image, &view, fd, 0, true), "map the program's interpreter");
    module_close_view(&view);
    SYSCALL(close, fd);
    *base = image.bias;
    return image.entry;
}

static void make_stack_executable(void) {
    enum { USUAL_SIZE = 8 << 20, PROTECTION = PROT_READ | PROT_WRITE | PROT_EXEC };
    uint64_t end = page_floor((uintptr_t)stack.start) + page_size();
    /* code_ranges_discover would find it too, but needs /proc and a free descriptor. */
    if (!SYSCALL(mprotect, end - page_size(), page_size(), PROTECTION | PROT_GROWSDOWN))
        code_ranges_protect(end - USUAL_SIZE, end, PROTECTION);
}

/* Returns the address of the first instruction. */
static uint64_t load_program(int fd) {
    struct elf_view view;
    struct loaded_image image;
    view_or_give_up(&view, fd, LAUNCH_DAMAGED, launch->path);
    /* Our own address is random exactly when the kernel would have made the guest's so. */
    uint64_t limit = system_address_limit();
    uint64_t random_offset = page_floor(limit - (uintptr_t)__ehdr_start) % page_ceiling(limit >> 7);
    uint64_t base = page_floor(limit / 3 * 2) +
                    (fixed_addresses_are_on ? -FIXED_ADDRESSES_SHIFT : random_offset);
    require(loader_map(&image, &view, fd, base, true), "map the program");
    /* The heap's addresses stay random where the program's no longer are. */
    bool is_placed = image.bias && snapshot_has_placed(1);
    address_space_set_break(image.end + (is_placed ? random_offset % LARGEST_BREAK_GAP : 0));
    *auxiliary_value(AT_PHDR) = image.segments;
    *auxiliary_value(AT_PHNUM) = view.header->e_phnum;
    *auxiliary_value(AT_ENTRY) = image.entry;

    const Elf64_Phdr *stack_segment = elf_find_segment(&view, PT_GNU_STACK);
    if (stack_segment && stack_segment->p_flags & PF_X)
        make_stack_executable();
    const char *interpreter = elf_interpreter(&view);
    uint64_t entry =
        interpreter ? load_interpreter(interpreter, auxiliary_value(AT_BASE)) : image.entry;
    module_close_view(&view);
    return entry;
}

/* Takes the address that the kernel gave. Handlers may need the vDSO even if it is hidden. */
static void add_vdso(uint64_t address) {
    struct code_range range = {.start = address, .executable = true};
    if (!address || !(*auxiliary_value(AT_SYSINFO_EHDR) || ISA_RETURNS_THROUGH_VDSO))
        return;
    range.start = fixed_addresses_are_on ? fixed_addresses_move_vdso(address, 0)
                                         : snapshot_place_vdso(address);
    if (range.start != address)
        *auxiliary_value(AT_SYSINFO_EHDR) = range.start;
    range.module = module_for_vdso(range.start, &range.end);
    code_ranges_add(range);
}

/* Moves the vectors down, to make room for the program's name above them. */
static void set_program_name(void) {
    size_t size = strlen(launch->path) + 1;
    SYSCALL(prctl, PR_SET_NAME, base_name(launch->path));
    if (fixed_addresses_are_on) /* its stack has the name already */
        return;
    read_stack(memmove((char *)stack.start - ((size + 15) & -(size_t)16), stack.start, stack.size));
    *auxiliary_value(AT_EXECFN) =
        (uintptr_t)memcpy((char *)stack.start + stack.size, launch->path, size);
}

static void fix_addresses(void) {
    require(fixed_addresses_start(), "fix the addresses");
    long start = fixed_addresses_build_stack(
        stack.arguments, stack.environment,
        repeatable_is_on ? repeatable_auxiliary(stack.auxiliary) : stack.auxiliary, launch->path);
    require(start, "put the stack at a fixed address");
    read_stack((uint64_t *)start);
}

static void start_guest(void *argument) {
    struct vm_thread *thread = argument;
    require(thread_install(thread), "set up its first thread");
    start_decoder(launch);
    if (SIMPROF_HAS_DECODER_LIBRARY)
        SYSCALL(close, launch->decoder_fd);
    signals_init(thread, launch->ignored_signals);
    if (options.watches_deaths)
        signals_watch_deaths();
    if (options.repeatable) { /* which opens descriptors */
        uint64_t limit = limits_lift_soft(RLIMIT_NOFILE);
        repeatable_start(thread, launch, &options);
        limits_restore_soft(RLIMIT_NOFILE, limit);
    }
    int fd = launch->program_fd < 0 ? open_first_program(thread) : launch->program_fd;

    char path[LAUNCH_PATH_SIZE];
    file_names_note_open(fd, (uintptr_t)launch->path);
    file_names_inside(fd, path);
    vm_lock(thread);
    uint64_t vdso = *auxiliary_value(AT_SYSINFO_EHDR);
    for (Elf64_auxv_t *each = stack.auxiliary; each->a_type != AT_NULL; each++)
        each->a_un.a_val = isa_filter_auxiliary(each->a_type, each->a_un.a_val);
    if (options.fixed_addresses)
        fix_addresses();
    uint64_t entry = load_program(fd);
    add_vdso(vdso);
    if (options.fixed_addresses)
        fixed_addresses_adopt_stack(stack.start, page_floor(*auxiliary_value(AT_ENTRY)));
    vm_unlock();
    set_program_name();
    proc_self_init(fd, path, stack.auxiliary);
    SYSCALL(close, fd);

    isa_thread_start(&thread->cpu, entry, (uintptr_t)stack.start);
    tool_process_started(path, stack.arguments, stack.environment);
    tool_thread_started(thread);
    thread->is_known = thread->has_started = true;
    stress_start(thread);
    dispatch(thread);
}

/* See launch.h. */
static int find_handoff(void) {
    struct rlimit limit = {0};
    SYSCALL(prlimit64, 0, RLIMIT_NOFILE, NULL, &limit);
    int64_t mark = launch_mark(SYSCALL(getpid, 0));
    for (int fd = 0; (rlim_t)fd < limit.rlim_max; fd++)
        if (SYSCALL(lseek, fd, 0, SEEK_CUR) == mark)
            return fd;
    return -1;
}

/* The segments are aligned for the largest pages. With smaller ones there is a gap between them,
 * which the kernel may give to the guest. */
static void protect_own_segments(void) {
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)__ehdr_start;
    const Elf64_Phdr *segments = (const Elf64_Phdr *)(__ehdr_start + header->e_phoff);
    uint64_t start = 0, end = 0;
    for (const Elf64_Phdr *segment = segments; segment < segments + header->e_phnum; segment++) {
        if (segment->p_type != PT_LOAD)
            continue;
        if (page_floor(segment->p_vaddr) > end) {
            vm_protect_range(__ehdr_start + start, end - start);
            start = page_floor(segment->p_vaddr);
        }
        end = page_ceiling(segment->p_vaddr + segment->p_memsz);
    }
    vm_protect_range(__ehdr_start + start, end - start);
}

/* Execs this runtime again, so that the kernel picks other addresses. Returns if it cannot. */
static void start_over(void) {
    if (launch->restarts++ >= MOST_RESTARTS)
        return;
    long fd = SYSCALL(openat, AT_FDCWD, "/proc/self/exe", O_PATH | O_CLOEXEC);
    SYSCALL(execveat, fd, "", stack.arguments, stack.environment, AT_EMPTY_PATH);
    SYSCALL(close, fd);
}

/* An exec clears the registers, so there is a plan only if simprof is attaching. */
_Noreturn void runtime_main(uint64_t *initial_stack, struct attach_plan *plan) {
    linker_relocate_self();
    if (plan)
        attach_join(plan);
    read_stack(initial_stack);
    system_init(*auxiliary_value(AT_PAGESZ), (uintptr_t)initial_stack);
    other_programs_run_instead((const char *)*auxiliary_value(AT_EXECFN), stack.arguments,
                               stack.environment);
    int handoff = find_handoff();
    launch = tool_attach(handoff, &options);
    if (!launch) {
        static const char complaint[] = "simprof: its runtime has no record to write to\n";
        SYSCALL(write, 2, complaint, sizeof complaint - 1);
        for (;;)
            SYSCALL(exit_group, 125);
    }
    snapshot_find(&options, launch->path, stack.arguments);
    if (snapshot_is_overlapped())
        start_over();
    SYSCALL(close, handoff);
    SYSCALL(close, options.tool_fd);
    protect_own_segments();
    isa_set_identity(options.identity);
    stress_init(options.timer_signal_us);
    layout_is_stressed = options.stresses_layout;
    struct vm_thread *thread = snapshot_start_cache(&options) ? thread_allocate() : NULL;
    if (!thread)
        give_up(LAUNCH_RUNTIME, ENOMEM, "reserve address space");
    thread->owns_process = true;
    limits_init(thread, launch);
    descriptors_have_locks = launch->has_record_locks;
    format(file_names_root, sizeof file_names_root, "%s", launch->root);
    isa_switch_stack(thread_stack_top(thread), start_guest, thread);
}
