/* Reserves and reuses the memory of threads, and notices when a child that shares our memory has
 * died. Runs outside generated code. */
#include "vm/linux/thread.h"

#include "vm/base/spans.h"
#include "vm/tool.h"

#include <sys/mman.h>
#include <sys/wait.h>

enum {
    RUNTIME_STACK_SIZE = 1 << 18,
    SIGNAL_STACK_SIZE = 1 << 16, /* the largest kernel frame, with AMX, is 11 KiB */
    STACKS_SIZE = RUNTIME_STACK_SIZE + SIGNAL_STACK_SIZE + ISA_PROBE_STACK_SIZE,
    MEMORY_SIZE = STACKS_SIZE + ISA_BANK_OFFSET + VM_BANK_SIZE,
    MAX_RESERVED = 1 << 17, /* more than the address space holds */
};

struct vm_thread *vm_threads;
static unsigned reserved_count, running_count;
bool thread_may_vanish;

/* Where each thread's memory ends, in ascending order. The kernel places new memory ever lower, so
 * the array is filled from its end. */
static uint64_t memory_ends[MAX_RESERVED];

static uint64_t *first_memory_end(void) {
    return memory_ends + MAX_RESERVED - reserved_count;
}

static size_t memories_ending_by(uint64_t address) {
    return spans_first_after(first_memory_end(), sizeof *memory_ends, reserved_count, address);
}

static void note_memory(const char *memory) {
    RUNTIME_CHECK(reserved_count < MAX_RESERVED);
    size_t below = memories_ending_by((uintptr_t)memory);
    uint64_t *first = first_memory_end() - 1;
    memmove(first, first + 1, below * sizeof *first);
    first[below] = (uintptr_t)memory + MEMORY_SIZE;
    reserved_count++;
}

static char *memory_of(struct vm_thread *thread) {
    return (char *)thread - STACKS_SIZE;
}

static bool is_free(struct vm_thread *thread) {
    if (thread->in_use && !thread->owns_process && !thread->waiting_parent && !thread->is_dead &&
        thread_has_vanished(thread))
        thread_reap(thread);
    return !thread->in_use;
}

static uint32_t next_serial(void) {
    static uint32_t last;
    last += LOCK_SERIAL_STEP;
    return last ? last : (last = LOCK_SERIAL_STEP);
}

static struct vm_thread *find_free(void) {
    if (__atomic_load_n(&running_count, __ATOMIC_RELAXED) == reserved_count && !thread_may_vanish)
        return NULL;
    struct vm_thread *thread = vm_threads;
    while (thread && !is_free(thread))
        thread = thread->next;
    return thread && tool_thread_created(thread, false) ? thread : NULL;
}

struct vm_thread *thread_allocate(void) {
    struct vm_thread *thread = find_free();
    if (!thread) {
        /* The bank is the tool's to map, and until then need not count as writable memory. */
        char *memory = system_reserve(MEMORY_SIZE, PROT_NONE);
        if (!memory)
            return NULL;
        thread = (struct vm_thread *)(memory + STACKS_SIZE);
        if (SYSCALL(mprotect, memory, STACKS_SIZE + ISA_BANK_OFFSET, PROT_READ | PROT_WRITE) ||
            SYSCALL(madvise, memory, MEMORY_SIZE, MADV_NOHUGEPAGE) == -ENOMEM ||
            !tool_thread_created(thread, true)) {
            system_release(memory, MEMORY_SIZE);
            return NULL;
        }
        thread->next = vm_threads;
        __atomic_store_n(&vm_threads, thread, __ATOMIC_RELEASE);
        note_memory(memory);
    }
    __atomic_add_fetch(&running_count, 1, __ATOMIC_RELAXED);
    isa_thread_init(&thread->cpu);
    thread->serial = next_serial();
    thread->is_known = thread->has_started = thread->is_retired = thread->is_dead = false;
    thread->in_use = thread->outside = 1;
    thread->has_waiting_mask = thread->catches_faults = thread->is_debugged = false;
    thread->is_in_helper = thread->has_lifted_open_files = false;
    thread->attachments_seen = 0;
    thread->steps_before_signal = 0;
    thread->attach = (struct thread_attach){0};
    thread->alternate_stack = (stack_t){.ss_flags = SS_DISABLE};
    return thread;
}

void *thread_stack_top(struct vm_thread *thread) {
    return memory_of(thread) + RUNTIME_STACK_SIZE;
}

size_t thread_stack_size(void) {
    return RUNTIME_STACK_SIZE;
}

bool thread_any_is_installed;

long thread_install(struct vm_thread *thread) {
    stack_t stack = {.ss_sp = thread_stack_top(thread), .ss_size = SIGNAL_STACK_SIZE};
    thread->tid = (int)SYSCALL(gettid, 0);
    long result = isa_thread_install(&thread->cpu);
    thread_any_is_installed |= !result;
    return result ? result : SYSCALL(sigaltstack, &stack, 0);
}

void thread_retire(struct vm_thread *thread) {
    RUNTIME_CHECK(thread->in_use || thread->is_retired);
    if (!__atomic_exchange_n(&thread->is_retired, true, __ATOMIC_RELAXED))
        __atomic_sub_fetch(&running_count, 1, __ATOMIC_RELEASE);
}

/* A child that was killed while it ran generated code left the tool's state half changed. Its
 * memory is then not reused, and its counts are read as a killed process's are. */
void thread_reap(struct vm_thread *thread) {
    RUNTIME_CHECK(thread != vm_current_thread());
    bool is_whole = thread->outside;
    if (is_whole && thread->has_started && !thread->is_retired)
        tool_thread_ended(thread);
    thread_retire(thread);
    thread->is_dead = true;
    if (is_whole)
        __atomic_store_n(&thread->in_use, 0, __ATOMIC_RELEASE);
}

bool thread_has_vanished(const struct vm_thread *thread) {
    const struct vm_thread *self = vm_current_thread();
    siginfo_t ended = {0};
    if (thread->is_dead)
        return true;
    if ((thread->owns_process && self->owns_process) ||
        !__atomic_load_n(&thread->is_known, __ATOMIC_ACQUIRE) || thread->has_own_pids ||
        self->has_own_pids)
        return false;
    if (thread->owns_process && self->owner_pid && SYSCALL(getppid, 0) != self->owner_pid)
        return true;
    SYSCALL(waitid, P_PID, thread->tid, &ended, WEXITED | WNOHANG | WNOWAIT | __WALL, NULL);
    /* A tracer is also told of stops. */
    return (ended.si_pid && ended.si_code != CLD_TRAPPED) ||
           SYSCALL(tkill, thread->tid, 0) == -ESRCH;
}

bool thread_serial_lives(uint32_t serial) {
    const struct vm_thread *thread = __atomic_load_n(&vm_threads, __ATOMIC_ACQUIRE);
    while (thread && thread->serial != serial)
        thread = thread->next;
    return thread && !thread_has_vanished(thread);
}

bool thread_is_alone(void) {
    return __atomic_load_n(&running_count, __ATOMIC_ACQUIRE) < 2;
}

void thread_add_memory(uint64_t sizes[LAUNCH_LIMITS]) {
    sizes[LAUNCH_ADDRESS_SPACE] += (uint64_t)reserved_count * MEMORY_SIZE;
    sizes[LAUNCH_DATA] += (uint64_t)reserved_count * (MEMORY_SIZE - VM_BANK_SIZE);
}

bool thread_memory_overlaps(uint64_t start, uint64_t end) {
    size_t index = memories_ending_by(start);
    return index < reserved_count && first_memory_end()[index] - MEMORY_SIZE < end;
}

void thread_drop_others(struct vm_thread *survivor) {
    RUNTIME_CHECK(survivor == vm_current_thread() && survivor->owns_process);
    for (struct vm_thread *thread = vm_threads, *next; thread; thread = next) {
        next = thread->next;
        if (thread != survivor)
            system_release(memory_of(thread), MEMORY_SIZE);
    }
    vm_threads = survivor;
    survivor->next = NULL;
    running_count = 1;
    reserved_count = 0;
    note_memory(memory_of(survivor));
}
