/* A call that touches code holds the vm's lock while the kernel works, so that no thread
 * translates from a mapping that is half gone. */
#include "vm/linux/address_space.h"

#include "vm/code/cache.h"
#include "vm/linux/limits.h"
#include "vm/linux/locked_memory.h"
#include "vm/load/code_ranges.h"
#include "vm/load/linker.h"
#include "vm/repeatable/fixed_addresses.h"
#include "vm/snapshot/snapshot.h"
#include "vm/tool.h"

#include <sys/mman.h>
#include <sys/shm.h>

static struct { uint64_t start, end; } protected_ranges[16];
static unsigned protected_count;
static uint64_t other_own_bytes;
static uint64_t break_start, break_end;

void vm_protect_range(const void *start, size_t size) {
    if (protected_count == LENGTH_OF(protected_ranges))
        vm_fail("too many ranges of its own");
    protected_ranges[protected_count].start = (uintptr_t)start;
    protected_ranges[protected_count++].end = (uintptr_t)start + size;
}

void vm_count_own_memory(int64_t change) {
    __atomic_add_fetch(&other_own_bytes, change, __ATOMIC_RELAXED);
}

bool address_space_is_ours(uint64_t start, uint64_t end) {
    for (unsigned i = 0; i < protected_count; i++)
        if (start < protected_ranges[i].end && end > protected_ranges[i].start)
            return true;
    return thread_memory_overlaps(start, end);
}

static bool must_lock(const struct vm_thread *thread) {
    return fixed_addresses_are_on || limits_apply(thread);
}

/* Whether it is an mmap such as a loader makes, with no wish about the address. */
static bool maps_anywhere(const struct isa_call *call) {
    enum { LOADER_FLAGS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_DENYWRITE | MAP_NORESERVE };
    return call->number == SYS_mmap && !call->arguments[0] &&
           !((int)call->arguments[3] & ~LOADER_FLAGS);
}

static long make_timed_call(struct vm_thread *thread, const struct isa_call *call) {
    tool_kernel_begins(thread);
    long result = locked_memory_future && call->number == SYS_mmap ? locked_memory_map(call)
                  : maps_anywhere(call)                            ? snapshot_reserve(call)
                                                                   : fixed_addresses_call(call);
    tool_kernel_ends(thread);
    return result;
}

void address_space_impose_limits(const struct vm_thread *thread) {
    uint64_t own[LAUNCH_LIMITS] = {[LAUNCH_ADDRESS_SPACE] = module_mapped_bytes() + other_own_bytes,
                                   [LAUNCH_DATA] = system_writable_bytes +
                                                   ((uintptr_t)_end - (uintptr_t)__ehdr_start)};
    for (unsigned i = 0; i < protected_count; i++)
        own[LAUNCH_ADDRESS_SPACE] += protected_ranges[i].end - protected_ranges[i].start;
    thread_add_memory(own);
    limits_impose(thread, own);
}

static long make_call(struct vm_thread *thread, const struct isa_call *call) {
    if (!limits_apply(thread))
        return make_timed_call(thread, call);
    address_space_impose_limits(thread);
    long result = make_timed_call(thread, call);
    limits_lift();
    if (result == -ENOMEM)
        limits_explain_failure();
    return result;
}

/* Code has to be read to be translated. */
static uint64_t readable_if_executable(uint64_t protection) {
    return protection & PROT_EXEC ? protection | PROT_READ : protection;
}

void address_space_note_mapping(uint64_t start, uint64_t size, int protection, int flags, int fd,
                                uint64_t offset) {
    RUNTIME_CHECK(vm_holds_lock());
    RUNTIME_CHECK(start == page_floor(start));
    uint64_t end = page_ceiling(start + size);
    code_ranges_remove(start, end);
    if (fd >= 0)
        tool_file_mapped(start, size, protection & PROT_WRITE);
    if (protection & PROT_EXEC)
        code_ranges_add((struct code_range){
            .start = start,
            .end = end,
            .module = fd < 0 ? NULL : module_for_mapping(fd, start, end, offset),
            .executable = true,
            .writable = protection & PROT_WRITE,
            .shared = (flags & MAP_TYPE) != MAP_PRIVATE});
}

/* Takes the lock and keeps it if the call concerns code, or if all must. Returns false
 * if the range is ours. */
static bool begin_change(struct vm_thread *thread, uint64_t start, uint64_t size,
                         bool *concerns_code) {
    vm_lock(thread);
    bool allowed = !size || !address_space_is_ours(start, start + size);
    *concerns_code = allowed && (*concerns_code || must_lock(thread) ||
                                 code_ranges_overlap(start, start + size));
    if (!*concerns_code)
        vm_unlock();
    return allowed;
}

long address_space_mmap(struct vm_thread *thread, struct isa_call *call) {
    uint64_t *a = call->arguments;
    int flags = (int)a[3];
    a[2] = readable_if_executable(a[2]);
    bool concerns_code = a[2] & PROT_EXEC || must_lock(thread);
    if (!concerns_code && !(flags & MAP_FIXED))
        return make_call(thread, call);
    if (!begin_change(thread, a[0], flags & MAP_FIXED ? a[1] : 0, &concerns_code))
        return -ENOMEM;
    long start = make_call(thread, call);
    if (!failed(start) && flags & MAP_FIXED)
        tool_pages_dropped(thread, start, a[1]);
    if (!failed(start) && !(flags & MAP_ANONYMOUS) && !concerns_code)
        tool_file_mapped(start, a[1], a[2] & PROT_WRITE);
    if (!concerns_code)
        return start;
    if (!failed(start))
        address_space_note_mapping(start, a[1], (int)a[2], flags,
                                   flags & MAP_ANONYMOUS ? -1 : (int)a[4], a[5]);
    vm_unlock();
    return start;
}

long address_space_munmap(struct vm_thread *thread, struct isa_call *call) {
    uint64_t start = call->arguments[0], size = call->arguments[1];
    bool concerns_code = false;
    if (!begin_change(thread, start, size, &concerns_code))
        return -EINVAL;
    long result = make_call(thread, call);
    if (!result)
        tool_pages_dropped(thread, start, size);
    if (!concerns_code)
        return result;
    if (!result)
        code_ranges_remove(start, page_ceiling(start + size));
    vm_unlock();
    return result;
}

long address_space_mprotect(struct vm_thread *thread, struct isa_call *call) {
    uint64_t *a = call->arguments;
    a[2] = readable_if_executable(a[2]);
    bool concerns_code = a[2] & PROT_EXEC;
    if (!begin_change(thread, a[0], a[1], &concerns_code))
        return -ENOMEM;
    long result = make_call(thread, call);
    if (!concerns_code)
        return result;
    if (!result)
        code_ranges_protect(a[0], page_ceiling(a[0] + a[1]), (int)a[2]);
    vm_unlock();
    return result;
}

static long remap(struct vm_thread *thread, const struct isa_call *call) {
    const uint64_t *a = call->arguments;
    long start = make_call(thread, call);
    uint64_t kept = (uint64_t)start == a[0] ? lesser(a[1], page_ceiling(a[2])) : 0;
    if (!failed(start))
        tool_pages_dropped(thread, a[0] + kept, a[1] - kept);
    return start;
}

long address_space_mremap(struct vm_thread *thread, struct isa_call *call) {
    uint64_t *a = call->arguments;
    bool concerns_code = a[3] & MREMAP_FIXED;
    if (!begin_change(thread, a[0], a[1], &concerns_code))
        return -EFAULT;
    if (!concerns_code)
        return remap(thread, call);
    long start = a[3] & MREMAP_FIXED && address_space_is_ours(a[4], a[4] + a[2])
                     ? -ENOMEM
                     : remap(thread, call);
    if (!failed(start)) {
        const struct code_range *found = code_ranges_find(a[0]);
        struct code_range old = found ? *found : (struct code_range){0};
        uint64_t end = page_ceiling(start + a[2]);
        code_ranges_remove(a[0], page_ceiling(a[0] + a[1]));
        code_ranges_remove(start, end);
        if (old.executable) {
            code_ranges_add((struct code_range){.start = start, .end = end, .shared = old.shared});
            code_ranges_protect(start, end, PROT_EXEC | (old.writable ? PROT_WRITE : 0));
        }
    }
    vm_unlock();
    return start;
}

/* Dropping a private page of a file undoes what the guest once wrote to it. */
long address_space_madvise(struct vm_thread *thread, struct isa_call *call) {
    enum { DONTNEED_LOCKED = 24 };
    const uint64_t *a = call->arguments;
    long result = isa_guest_call(call);
    tool_kernel_ends(thread);
    bool drops = a[2] == MADV_DONTNEED || a[2] == DONTNEED_LOCKED;
    if (!result && (drops || a[2] == MADV_REMOVE || a[2] == MADV_FREE))
        tool_pages_dropped(thread, a[0], a[1]);
    if (code_ranges_were_patched && drops) {
        vm_lock(thread);
        if (code_ranges_overlap(a[0], a[0] + a[1]))
            cache_divert_range(a[0], page_ceiling(a[0] + a[1]));
        vm_unlock();
    }
    return result;
}

long address_space_shmat(struct vm_thread *thread, struct isa_call *call) {
    const uint64_t *a = call->arguments;
    struct shmid_ds segment = {0};
    bool concerns_code = true;
    SYSCALL(shmctl, a[0], IPC_STAT, &segment);
    uint64_t size = segment.shm_segsz;
    if (!begin_change(thread, a[1], a[2] & SHM_REMAP ? size : 0, &concerns_code))
        return -EINVAL;
    long start = make_call(thread, call);
    if (!failed(start) && size) {
        int protection = (a[2] & SHM_RDONLY ? 0 : PROT_WRITE) | (a[2] & SHM_EXEC ? PROT_EXEC : 0);
        bool is_allowed = locked_memory_add(start, size);
        address_space_note_mapping(start, size, is_allowed ? protection : 0, MAP_SHARED, -1, 0);
        if (!is_allowed) {
            SYSCALL(shmdt, start);
            start = -EAGAIN;
        }
    }
    vm_unlock();
    return start;
}

long address_space_shmdt(struct vm_thread *thread, struct isa_call *call) {
    vm_lock(thread);
    long result = fixed_addresses_call(call);
    const struct code_range *range = result ? NULL : code_ranges_find(call->arguments[0]);
    if (range)
        code_ranges_remove(range->start, range->end);
    vm_unlock();
    return result;
}

void address_space_set_break(uint64_t start) {
    break_start = break_end = start;
}

void address_space_get_break(uint64_t *start, uint64_t *end) {
    *start = break_start;
    *end = break_end;
}

/* The real break follows the runtime's image, so the guest's is made of ordinary mappings. */
long address_space_brk(struct vm_thread *thread, struct isa_call *call) {
    uint64_t wanted = call->arguments[0];
    vm_lock(thread);
    RUNTIME_CHECK(break_start <= break_end);
    uint64_t old_top = page_ceiling(break_end), new_top = page_ceiling(wanted);
    bool granted = wanted >= break_start && wanted < ISA_ADDRESS_LIMIT;
    if (granted && new_top > old_top) {
        int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
        long start = make_call(thread, &(struct isa_call){SYS_mmap,
                                                          {old_top, new_top - old_top,
                                                           PROT_READ | PROT_WRITE, flags, -1, 0}});
        granted = (uint64_t)start == old_top;
        if (!granted && !failed(start)) /* a kernel that does not know the flag */
            SYSCALL(munmap, start, new_top - old_top);
    } else if (granted && new_top < old_top) {
        tool_kernel_begins(thread);
        SYSCALL(munmap, new_top, old_top - new_top);
        tool_kernel_ends(thread);
        tool_pages_dropped(thread, new_top, old_top - new_top);
        code_ranges_remove(new_top, old_top);
    }
    if (granted)
        break_end = wanted;
    long result = (long)break_end;
    vm_unlock();
    return result;
}
