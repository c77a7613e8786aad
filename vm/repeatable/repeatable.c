/* Seeded randomness, and the rest of what would tell one run from another; see repeatable.h. Runs
 * outside generated code, without the vm's lock.
 *
 * The kernel still carries out each call for random bytes, so errors and short reads are its own.
 * Then the bytes are replaced. */
#include "vm/repeatable/repeatable.h"

#include "isa/hash.h"
#include "vm/linux/clone.h"
#include "vm/repeatable/pid_aliases.h"
#include "vm/repeatable/proc_aliases.h"
#include "vm/repeatable/simulated_time.h"
#include "vm/repeatable/task_calls.h"
#include "vm/repeatable/turns.h"
#include "vm/tool.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>

/* The device numbers of /dev/random and /dev/urandom. */
enum { RANDOM_DEVICE = 0x108, URANDOM_DEVICE = 0x109 };

enum { EXEC_STEP_NS = 100000000 };

bool repeatable_is_on;

static uint64_t random_state, clone_count;
static long random_owner; /* the process whose stream this is */

/* SplitMix64's output function. */
static uint64_t mix(uint64_t value) {
    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return value ^ value >> 31;
}

/* Siblings must not draw the same numbers, or they would pick the same temporary names. */
static uint64_t seed_for_child(void) {
    return mix(random_state + mix(clone_count + 1));
}

static void notice_fork(void) {
    long pid = SYSCALL(getpid, 0);
    if (pid != random_owner)
        random_state = seed_for_child();
    random_owner = pid;
}

static uint64_t next_word(void) {
    return mix(__atomic_add_fetch(&random_state, GOLDEN_RATIO_64, __ATOMIC_RELAXED));
}

static uint64_t random_word(void) {
    notice_fork();
    return next_word();
}

/* The memory is known to be writable. */
static void fill(uint64_t address, uint64_t size) {
    notice_fork();
    for (uint64_t done = 0; done < size; done += sizeof(uint64_t)) {
        uint64_t word = next_word();
        isa_copy((void *)(address + done), &word, lesser(sizeof word, size - done));
    }
}

static void fill_vector(uint64_t vector, uint64_t size) {
    struct iovec part;
    for (; size && vm_read(&part, vector, sizeof part); vector += sizeof part) {
        fill((uintptr_t)part.iov_base, lesser(part.iov_len, size));
        size -= lesser(part.iov_len, size);
    }
}

static bool is_random_device(uint64_t fd) {
    struct stat status = {0};
    return SYSCALL(fstat, fd, &status) == 0 && S_ISCHR(status.st_mode) &&
           (status.st_rdev == RANDOM_DEVICE || status.st_rdev == URANDOM_DEVICE);
}

/* A program that cannot reach the collector makes a run of its own. */
static void map_run_state(void) {
    int fd = tool_open_run_state();
    long start = SYSCALL(mmap, 0, sizeof *run_state, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    SYSCALL(close, fd);
    if (failed(start)) {
        tasks_lose_order("a program could not reach simprof");
        start = SYSCALL(mmap, 0, sizeof *run_state, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    }
    if (failed(start))
        vm_fail("no address space for --repeatable");
    run_state = (struct run_state *)start;
    SYSCALL(madvise, run_state, sizeof *run_state, MADV_DONTDUMP);
    vm_protect_range(run_state, sizeof *run_state);
}

void repeatable_start(struct vm_thread *thread, const struct launch *launch,
                      const struct vm_options *options) {
    repeatable_is_on = true;
    random_state = launch->random_seed;
    random_owner = SYSCALL(getpid, 0);
    isa_replace_sources((struct isa_sources){simulated_time_stamp, simulated_time_rate, random_word,
                                             turns_note_pause});
    simulated_time_set_rate(options->megahertz);
    map_run_state();
    task_calls_start(thread, launch);
    simulated_time_start(thread, launch->elapsed_ns);
}

const Elf64_auxv_t *repeatable_auxiliary(const Elf64_auxv_t *from_kernel) {
    static const uint8_t types[] = {AT_MINSIGSTKSZ, AT_HWCAP,  AT_PAGESZ, AT_CLKTCK,   AT_PHDR,
                                    AT_PHENT,       AT_PHNUM,  AT_BASE,   AT_FLAGS,    AT_ENTRY,
                                    AT_UID,         AT_EUID,   AT_GID,    AT_EGID,     AT_SECURE,
                                    AT_RANDOM,      AT_HWCAP2, AT_EXECFN, AT_PLATFORM, AT_NULL};
    static Elf64_auxv_t vector[LENGTH_OF(types)];
    for (size_t i = 0; i < LENGTH_OF(types); i++) {
        const Elf64_auxv_t *entry = from_kernel;
        while (entry->a_type != types[i] && entry->a_type != AT_NULL)
            entry++;
        vector[i] = (Elf64_auxv_t){types[i], entry->a_un};
        if (types[i] == AT_MINSIGSTKSZ)
            vector[i].a_un.a_val = ISA_SIGNAL_STACK_NEED;
        if (types[i] == AT_PLATFORM && !entry->a_un.a_val) /* gVisor gives none */
            vector[i].a_type = AT_IGNORE;
        if (types[i] == AT_RANDOM)
            fill(entry->a_un.a_val, 2 * sizeof(uint64_t));
    }
    return vector;
}

long repeatable_pass_on(struct vm_thread *thread, const struct isa_call *call) {
    static const uint32_t first_cpu;
    const uint64_t *a = call->arguments;
    long result = simulated_time_call(thread, call);
    if (result < 0)
        return result;
    switch (syscall_rule(call)->random) {
    case NOT_RANDOM:
        break;
    case RANDOM_BYTES:
        fill(a[0], result);
        break;
    case RANDOM_IF_DEVICE:
        if (is_random_device(a[0]))
            fill(a[1], result);
        break;
    case RANDOM_VECTOR_IF_DEVICE:
        if (is_random_device(a[0]))
            fill_vector(a[1], result);
        break;
    case RANDOM_CPU:
        for (int i = 0; i < 2; i++)
            if (a[i])
                vm_write(a[i], &first_cpu, sizeof first_cpu);
        break;
    }
    return result;
}

long repeatable_carry_out(struct vm_thread *thread, struct isa_call *call) {
    if (!turns_confirm(thread))
        tasks_lose_order(LOST_BY_STALLING);
    if (syscall_rule(call)->handler == clone_task) {
        notice_fork();
        __atomic_add_fetch(&clone_count, 1, __ATOMIC_RELAXED);
    }
    long result = proc_aliases_call(thread, call);
    turns_confirm(thread);
    turns_count_call(thread, syscall_rule(call)->turn);
    return result;
}

void repeatable_before_exec(struct vm_thread *thread, struct launch *launch) {
    if (!repeatable_is_on)
        return;
    launch->task = thread->turn.task;
    launch->random_seed = seed_for_child();
    /* Rounding keeps small changes in a script from the program that it starts. */
    launch->elapsed_ns = (simulated_time_elapsed(thread) / EXEC_STEP_NS + 1) * EXEC_STEP_NS;
}
